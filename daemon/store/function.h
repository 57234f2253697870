/* SPDX-License-Identifier: MIT */
/* One version of a function, as a view of memory that someone else owns. */
#pragma once

#include "base/bytes.h"

/* An entry of a line table. A file name and a NUL follow it. */
struct dump_line {
        uint64_t address;
        uint32_t line;
        uint32_t discriminator; /* samply reads it as the column */
};

struct function {
        uint64_t address;
        struct bytes name; /* from a dump, a NUL follows it; only a capture's is safe text */
        struct bytes code;
        struct bytes lines;      /* entries as in a dump's DEBUG_INFO record */
        uint64_t lines_base;     /* the address that those entries give the first byte */
        struct bytes eh_frame;   /* as eh_frame_normalize() makes it */
        struct bytes statistics; /* a struct statistics of some version, or empty */
        struct bytes inlines;    /* for inlines_init(), or empty */
        struct bytes frame;      /* what its adapter tells the unwinder, or empty */
        struct bytes links;      /* any number of wire_link */
        uint64_t dump_time;      /* of its LOAD, if it was read from a dump */

        /* A stub may end within an instruction, so it has the bytes that followed it in memory. */
        bool observed;
        struct bytes overhang;

        /* For an interpreter, so that the offsets of its lines are bytecode indexes. */
        bool bytecode;

        /* As from a perf map: `code` is empty, and only the version has the size. */
        bool code_unknown;
};

struct line {
        uint64_t offset;
        uint32_t line; /* 0 for code that has none, as in DWARF */
        uint32_t column;
        const char *file;
        size_t position; /* among the function's entries; set only when they are sorted */
};

/*
 * Takes the first entry off `lines`, a copy of the function's. `line` must still hold the previous
 * one, if there was any. False when no whole one is left.
 */
bool function_next_line(const struct function *function, struct bytes *lines, struct line *line);

/*
 * The entries that lie within the code, by offset and then as they were given, so that the last for
 * an offset counts. The array is the caller's to free, even after a failure.
 */
int function_sort_lines(const struct function *function, struct line **ret_lines,
                        size_t *ret_count);

/* The one of those that holds at an offset. Before the first, it has line 0 and the file "". */
struct line lines_find(const struct line *sorted, size_t count, uint64_t offset);
