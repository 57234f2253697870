/* SPDX-License-Identifier: MIT */
/* A method's line tables, from the runtime's IL-to-native maps and the PDB's sequence points. */
#pragma once

#include "clr.h"
#include "jitdump.h"
#include "method.h"
#include "pdb.h"

#define LINES_BODIES_MAX 64

struct lines {
        struct sequence_points source;
        size_t n_bodies;
        struct body_lines {
                const void *address;
                struct jitdump_line *entries;
                size_t count;
        } bodies[LINES_BODIES_MAX];
};

/*
 * On the thread that has just compiled it: for the body at `address`, or for all that it has if
 * that is NULL. The runtime takes locks of its own for this. Both may return NULL.
 */
struct lines *lines_of_compiled(struct clr_info *runtime, uintptr_t method, const void *address);

/* From the map in a rundown. The runtime is asked only about the module: the method may be gone. */
struct lines *lines_of_listed(struct clr_info *runtime, const struct method *method);

void lines_free(struct lines *lines);

/* Returns how many entries that body has. `lines` may be NULL. */
size_t lines_get(const struct lines *lines, const void *address, const struct jitdump_line **ret);
