/* SPDX-License-Identifier: MIT */
/* The compilations of two runs, and which of them belong together. Failures are logged. */
#pragma once

#include "ctl/inspect/heat.h"
#include "disasm/formatter.h"

enum change {
        CHANGE_ADDED,
        CHANGE_REMOVED,
        CHANGE_CHANGED,
        CHANGE_UNCHANGED,
        CHANGE_UNKNOWN, /* the size is the same, and a recording lacks the bytes */
        CHANGE_COUNT,
};

const char *change_name(enum change change);

struct compilation {
        const struct version *version; /* as it was loaded, before any move or patch */
        struct bytes name;
        struct bytes code;
        bool code_unknown; /* as from a perf map */
        struct statistics statistics;
        enum hotspot_kind hotspot;   /* 0 unless it is a JVM's */
        bool is_buffer;              /* of which only the size is compared */
        uint64_t digest;             /* of the diffable code; 0 until it is needed */
        struct compilation *partner; /* in the other run, or NULL */
        struct measure measure;
        bool chosen; /* by the user's NAME */
};

struct diff_run {
        struct subject subject;
        const struct history *history; /* its own */
        struct symbols symbols;
        bool compares_code;               /* else only sizes */
        struct compilation *compilations; /* in the order of the capture */
        size_t n_compilations;
};

int diff_run_init(struct diff_run *run, const char *operand, struct subject_choice choice);
void diff_run_deinit(struct diff_run *run);

/* The listing needs listing_deinit() even after a failure. */
int diff_run_list(const struct diff_run *run, const struct compilation *compilation, bool diffable,
                  struct listing *ret_listing);

/* Appends the diffable code of a compilation of each run. Either may be NULL. */
int diff_run_texts(const struct diff_run *const runs[2], const struct compilation *const pair[2],
                   struct buffer *const texts[2]);

/* Sets the partners. */
int diff_run_pair(struct diff_run *a, struct diff_run *b);

/* For a compilation of `a` and one of `b`: an enum change, or an error. */
int diff_run_compare(struct diff_run *a, struct diff_run *b, struct compilation *compilation,
                     struct compilation *partner);
