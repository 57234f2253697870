/* SPDX-License-Identifier: MIT */
/* What became of each compilation between two runs. Failures are logged. */
#pragma once

#include "ctl/inspect/diff-loops.h"
#include "ctl/inspect/diff-samples.h"

struct diff_row {
        const struct compilation *a, *b;  /* one may be NULL */
        const struct compilation *newest; /* `b`, or else `a` */
        enum change change;
        char *unified;     /* the diff of their code, or NULL */
        uint32_t function; /* among the slowdowns */
};

static inline bool diff_row_is_sampled(const struct diff_row *row)
{
        return (row->a && row->a->measure.total.samples > 0) ||
               (row->b && row->b->measure.total.samples > 0);
}

struct diff_report {
        struct diff_run a, b;
        const char *sizes_only; /* why the code is not compared, or NULL */
        struct diff_row *rows;
        size_t n_rows;
        struct shifted_loops loops;
        bool has_samples; /* both are recordings */
        struct slowdowns slowdowns;
};

int diff_report_print(struct diff_report *report, bool json, bool all);
