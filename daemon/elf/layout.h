/* SPDX-License-Identifier: MIT */
/*
 * Which file each function goes into, and where. perf finds lines and instructions only if virtual
 * addresses and file offsets keep one distance throughout a file, so here the two are equal.
 */
#pragma once

#include "base/rangemap.h"
#include "store/function.h"

#define LAYOUT_PAGE UINT64_C(4096)

/* The ELF header, the program headers and the build id end here, and unwind tables begin. */
#define LAYOUT_HEADERS_SIZE 512

/* Each version that overlaps another needs a further file for its unwind table. */
#define LAYOUT_GENERATIONS_MAX 64

struct object_mapping {
        uint64_t address, size, offset;
};

/* One version of a function. Several may have held one address in turn. */
struct placement {
        struct function function;

        /* Filled in. Its code is to be mapped from here, at its own address and size. */
        size_t object;
        uint64_t offset;
};

struct layout_file {
        struct placement **members; /* by offset */
        size_t n_members;

        /* The start of the file, up to the end of its unwind tables. Empty if it has none. */
        struct object_mapping head;
};

struct layout {
        struct layout_file *files;
        size_t n_files;
};

/* Fills in the placements. No file's head is put at an address that is `occupied`. */
struct layout layout_make(const struct rangemap *occupied, struct placement *placements,
                          size_t n_placements);
void layout_deinit(struct layout *layout);
