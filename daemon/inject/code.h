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
 * Fills an array by source number from one by process number. `stacks` may be NULL. Returns whether
 * there is any file to write.
 */
int code_place(struct code *code, const struct processes *processes, const struct hits *hits,
               const struct stacks *stacks, struct error *error);

/* `request` gives the owner and the directory. `stacks` gets its markers' file. */
int code_write(struct code *code, const struct symbolizer *symbolizer, const struct hits *hits,
               struct stacks *stacks, struct objects_request request, struct error *error);
void code_deinit(struct code *code);

/* Where a hit that is to be shown lies in its source's files. */
const struct placement *code_find(const struct code *code, const struct hit *hit);
