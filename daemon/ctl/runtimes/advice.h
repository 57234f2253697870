/* SPDX-License-Identifier: MIT */
/* What to tell the user of a process whose JIT code has no names. */
#pragma once

#include "ctl/runtimes/recognize.h"

struct advice {
        char *text;   /* sentences on what it is, each after a space; may be empty */
        char *remedy; /* a shell command, or NULL if none would help */
};

/* `pid` is 0 for one that has gone. `has_daemon` tells whether the remedy can count on one. */
void advice_init(struct advice *advice, pid_t pid, const struct recognition *found,
                 bool has_daemon);
void advice_deinit(struct advice *advice);
