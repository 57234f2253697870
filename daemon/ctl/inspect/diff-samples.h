/* SPDX-License-Identifier: MIT */
/* What got slower between two recordings, by function: all its tiers together. */
#pragma once

#include "ctl/inspect/diff-run.h"

struct slowdown {
        struct weight self[2], total[2]; /* in each run */
        struct compilation *hottest[2];  /* of those that were sampled, or NULL */
        const char *code;                /* what became of that, or NULL */
        bool is_hidden;                  /* since the user named another */
};

/* A zeroed one is empty. */
struct slowdowns {
        const struct subject *subjects[2];
        struct intern names;  /* without what differs from run to run */
        struct slowdown *all; /* by those */
        size_t count;
};

/* Fails, and logs it, if the events differ. It needs slowdowns_deinit() even then. */
int slowdowns_init(struct slowdowns *slowdowns, const struct subject *a, const struct subject *b);
void slowdowns_deinit(struct slowdowns *slowdowns);

/* The number of a compilation's function. One without samples is added. */
uint32_t slowdowns_find(struct slowdowns *slowdowns, const struct compilation *compilation);

/* Compares the hottest compilation of each function, once the runs are paired. Logs its failure. */
int slowdowns_compare_code(struct slowdowns *slowdowns, struct diff_run *a, struct diff_run *b);

/* By the change in their own time, the greatest loss first. */
int slowdown_compare(const struct slowdown *x, const struct slowdown *y);

/* Whether it lost more than chance explains. */
bool slowdown_is_certain(const struct slowdown *slowdown);

/* The processes' totals, and a table of the functions. People get all of them only if `all`. */
void slowdowns_output_totals(const struct slowdowns *slowdowns, struct output *output);
void slowdowns_output(const struct slowdowns *slowdowns, bool all, struct output *output);
