/* SPDX-License-Identifier: MIT */
/* The compilations of two runs, and which of them belong together. Failures are logged. */
#pragma once

#include "ctl/query/method.h"
#include "disasm/formatter.h"

struct compilation {
        const struct version *version; /* as it was loaded, before any move or patch */
        struct bytes name;
        struct bytes code; /* empty if it came from a perf map */
        struct statistics statistics;
        uint64_t digest;             /* of the diffable code; 0 until it is needed */
        struct compilation *partner; /* in the other run, or NULL */
        bool chosen;                 /* by the user's NAME */
};

struct diff_run {
        struct history *history;
        struct symbols symbols;
        bool compares_code;               /* else only sizes */
        struct compilation *compilations; /* in the order of the capture */
        size_t n_compilations;
};

int diff_run_init(struct diff_run *run, const char *capture);
void diff_run_deinit(struct diff_run *run);

/* The listing needs listing_deinit() even after a failure. */
int diff_run_list(const struct diff_run *run, const struct compilation *compilation,
                  struct listing *ret_listing);

/* Appends the diffable code. */
int diff_run_text(const struct diff_run *run, const struct compilation *compilation,
                  struct buffer *text);

/* Sets the partners. */
int diff_run_pair(struct diff_run *a, struct diff_run *b);

/* Whether a compilation of `a` and its partner in `b` differ in size or diffable code: 1 or 0. */
int diff_run_changed(struct diff_run *a, struct diff_run *b, struct compilation *compilation);
