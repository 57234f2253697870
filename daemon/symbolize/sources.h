/* SPDX-License-Identifier: MIT */
/* Which captures and dumps belong to a recording's processes. docs/inject.md has the rules. */
#pragma once

#include "symbolize/process.h"
#include "symbolize/symbols.h"

/* How long after code first ran its runtime may report it. */
#define LATENESS_MAX (2 * NS_PER_S)

/* A capture, or a dump that a runtime wrote. */
struct source {
        size_t number;           /* counts the sources from 0 */
        struct history *history; /* with its versions and gaps on the recording's clock */
        struct symbols symbols;
        struct rangemap span; /* all addresses that ever had a function */
        uint64_t clock_error; /* a bound, in nanoseconds */
};

struct source_paths {
        char *const *state_dirs;
        size_t n_state_dirs;
        char *const *captures; /* used whether or not they can be shown to belong */
        size_t n_captures;
};

/* A zeroed set is empty. */
struct sources {
        struct source **all;
        size_t n_all;
        char **notes; /* sentences on what was left out, or is doubtful */
        size_t n_notes;
};

/* Gives each process the images of its own sources. */
int sources_init(struct sources *sources, const struct source_paths *paths,
                 const struct processes *processes, const struct recording_info *info,
                 struct error *error);
void sources_deinit(struct sources *sources);
