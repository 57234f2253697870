/* SPDX-License-Identifier: MIT */
/* Loops that begin at another place in a 64-byte line than they did in the other run. */
#pragma once

#include "ctl/cli/output.h"
#include "ctl/inspect/diff-run.h"

struct shifted_loop {
        const struct compilation *compilation; /* of the first run */
        struct loop a, b;
};

struct shifted_loops {
        struct shifted_loop *loops;
        size_t n_loops;
};

/* Adds those of a compilation of `a` and its partner in `b`. Logs its failure. */
int shifted_loops_find(struct shifted_loops *found, struct diff_run *a, struct diff_run *b,
                       const struct compilation *compilation, bool changed);

/* As a table, with the loops first that came to span more lines. */
void shifted_loops_output(struct shifted_loops *found, bool only_sampled, struct output *output);
