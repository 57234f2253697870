/* SPDX-License-Identifier: MIT */
/* The ELF files with the functions that were hit. */
#pragma once

#include "elf/objects.h"
#include "inject/hits.h"

/* Of one source. Zeroed, it is empty. */
struct code {
        uint32_t *numbers; /* for each version: that of its placement, from 1; or 0 */
        struct placement *placements;
        size_t n_placements;
        struct objects objects;
};

/*
 * Fills an array by source number from one by process number. `request` gives the owner, and the
 * directory, which is made if any code is written. `stacks`, which may be NULL, gets its markers'
 * file. Returns whether any is.
 */
int code_write(struct code *code, const struct symbolizer *symbolizer, const struct hits *hits,
               struct stacks *stacks, struct objects_request request, struct error *error);
void code_deinit(struct code *code);

/* Where a hit that is to be shown lies in its source's files. */
const struct placement *code_find(const struct code *code, const struct hit *hit);
