/* SPDX-License-Identifier: MIT */
/* Which captures and dumps belong to a recording's processes. See docs/reference/inject.md. */
#pragma once

#include "symbolize/sources.h"

struct source_paths {
        char *const *state_dirs;
        size_t n_state_dirs;
        char *const *captures; /* used whether or not they can be shown to belong */
        size_t n_captures;
};

/* Adds them, and gives each process the images of its own. */
int sources_find(struct sources *sources, const struct source_paths *paths,
                 const struct processes *processes, const struct recording_info *info,
                 struct error *error);
