/* SPDX-License-Identifier: MIT */
/* What became of each compilation between two runs. Failures are logged. */
#pragma once

#include "ctl/inspect/diff-loops.h"

enum change {
        CHANGE_ADDED,
        CHANGE_REMOVED,
        CHANGE_CHANGED,
        CHANGE_UNCHANGED,
        CHANGE_COUNT,
};

struct diff_row {
        const struct compilation *a, *b;  /* one may be NULL */
        const struct compilation *newest; /* `b`, or else `a` */
        enum change change;
        char *unified; /* the diff of their code, or NULL */
};

struct diff_report {
        struct diff_run a, b;
        const char *sizes_only; /* why the code is not compared, or NULL */
        struct diff_row *rows;
        size_t n_rows;
        struct shifted_loops loops;
};

int diff_report_print(struct diff_report *report, bool json, bool with_unchanged);
