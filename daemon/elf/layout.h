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

/* The head of packed functions has nothing to read. */
#define LAYOUT_RUN_HEAD_SIZE 1

/* Each version that overlaps another needs a further file for its unwind table. */
#define LAYOUT_GENERATIONS_MAX 64

struct object_mapping {
        uint64_t address, size, offset;
};

/* One version of a function. Several may have held one address in turn. */
struct placement {
        struct function function;

        /* Offsets at which its DWARF shows no inlined frames, as call chains have them. Or NULL. */
        const struct rangemap *outermost;

        /*
         * Hotspot knows a place in code by its address, file, line and column, and keeps the first
         * function that it saw there. So where the runtime gave no column, the DWARF has this,
         * which differs between the functions of a process.
         */
        uint16_t column;

        /* Filled in. Its code is to be mapped from here, at its own address and size. */
        size_t object;
        uint64_t offset;
        uint32_t head_size; /* see placement_head(); 0 if it has none */
};

/* The start of its file, where that would be if the file were mapped in one piece. */
static inline struct object_mapping placement_head(const struct placement *placement)
{
        return (struct object_mapping){ placement->function.address - placement->offset,
                                        placement->head_size, 0 };
}

/* What it takes in its file. A decoder reads an instruction that is cut short from the overhang. */
static inline uint64_t placement_size(const struct placement *placement)
{
        return placement->function.code.size + placement->function.overhang.size;
}

struct layout_file {
        struct placement **members; /* by offset */
        size_t n_members;
        bool has_tables; /* in its head */
};

struct layout {
        struct layout_file *files;
        size_t n_files;
        struct rangemap heads; /* with the room that each needs */
};

/* Where heads cannot go. */
struct layout_space {
        const struct rangemap *occupied;  /* any code or file: no place for unwind tables */
        const struct rangemap *named;     /* the part of that whose names a head would hide */
        const struct rangemap *libraries; /* code here needs no head but for its tables */
        const struct rangemap *heads;     /* of the process's other files */
};

/* Fills in the placements. With `mirror_all`, those without unwind tables keep their distances too.
 */
struct layout layout_make(const struct layout_space *space, bool mirror_all,
                          struct placement *placements, size_t n_placements);
void layout_deinit(struct layout *layout);
