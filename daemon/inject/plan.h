/* SPDX-License-Identifier: MIT */
/* The mappings to add to a recording and those to leave out, and the pass that does so. */
#pragma once

#include "inject/code.h"

/* A zeroed plan changes nothing. */
struct plan {
        struct addition *additions;
        size_t n_additions;
        struct rangemap omissions; /* the numbers of events */
};

void plan_deinit(struct plan *plan);

/* `code` is by source number. Names that end after `last` are left mapped. */
int plan_add_process(struct plan *plan, const struct process *process, const struct hits *hits,
                     const struct code *code, uint64_t last);

/* Reads the recording once, and writes it to `fd` as planned. */
int plan_apply(struct plan *plan, struct recording *recording, int fd);
