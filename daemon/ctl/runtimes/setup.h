/* SPDX-License-Identifier: MIT */
/* Switching runtimes on through our own environment, so that wrappers and children work too. */
#pragma once

#include <stdbool.h>

#include "base/macro.h"
#include "store/clock.h"

struct setup {
        /* What is asked for. */
        const char *command;   /* NULL if it is not known */
        enum clock_kind clock; /* none leaves the choice to the environment and the daemon */
        bool call_stacks;
        bool statistics;

        /* The files that the environment now refers to, as an argz vector. */
        char *files;
        size_t files_size;
};

void setup_deinit(struct setup *setup);

/* Whether the command may be of this name, so that a missing adapter is worth a warning. */
bool setup_may_run(const struct setup *setup, const char *pattern);

/* Returns a new string, or exits. The file may not exist. */
char *setup_find_adapter(const char *name);
void setup_need_file(struct setup *setup, const char *path);

void setup_set(const char *variable, const char *format, ...) PRINTF(2, 3);

/* Keeps the user's part of a list, and adds nothing twice. */
void setup_prepend(const char *variable, const char *separator, const char *item);
