/* SPDX-License-Identifier: MIT */
/* The captures and dumps of a recording's processes. */
#pragma once

#include "symbolize/process.h"
#include "symbolize/symbols.h"

/* How long after code first ran its runtime may report it. */
#define LATENESS_MAX (2 * NS_PER_S)

/* A capture, or a dump that a runtime wrote. */
struct source {
        size_t number;           /* counts the sources from 0 */
        struct history *history; /* on the recording's clock */
        uint32_t pid;            /* in the recording */

        /*
         * Its versions are put in two runs, so that a stub, which is a piece of memory that nobody
         * reported, has no bearing on any name.
         */
        struct timeline reported, observed;
        struct symbols symbols, stubs; /* of those */
        struct rangemap span;          /* all addresses that ever had a function */
        uint64_t begin;                /* of the capture or dump */
        uint64_t since;                /* before which its history says nothing */
        uint64_t clock_error;          /* a bound, in nanoseconds */

        const struct source *original; /* or NULL: the same capture, from an earlier injection */
};

/* A zeroed set is empty. */
struct sources {
        struct source **all;
        size_t n_all;
        char **notes; /* sentences on what was left out, or is doubtful */
        size_t n_notes;
};

void sources_deinit(struct sources *sources);

/* Takes the history over, which is on the recording's clock. */
struct source *sources_append(struct sources *sources, struct history *history, uint32_t pid);
void sources_note(struct sources *sources, const char *format, ...) PRINTF(2, 3);

/* Puts its versions in the two runs, and makes their symbols and its span. */
void source_index(struct source *source);

/* A new array, with the place that each version has when the two runs are merged by time. */
uint32_t *source_rank_versions(const struct source *source);
