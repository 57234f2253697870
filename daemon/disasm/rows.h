/* SPDX-License-Identifier: MIT */
/* A listing read from top to bottom: all that is said of each instruction, in text or in JSON. */
#pragma once

#include "disasm/formatter.h"
#include "store/inlines.h"

/* Fetch and the decoded-instruction cache work in aligned chunks of these sizes. */
#define CHUNK_SMALL 32
#define CHUNK_LARGE 64

enum jump_placement {
        JUMP_CLEAR,
        JUMP_CROSSES, /* a boundary of CHUNK_SMALL; calls and returns count as jumps */
        JUMP_ENDS_ON,
};

struct row {
        const struct instruction *instruction;
        uint64_t address;
        struct bytes bytes;
        struct formatted formatted;

        size_t block;
        bool starts_block;
        const struct loop *loop;   /* that starts here, or NULL */
        const struct line *source; /* or NULL */
        uint32_t call;             /* the innermost that was inlined, or 0 */
        bool starts_source;        /* either differs from the row before */

        /* The size of the largest chunk that ends within it or with it, or 0. */
        unsigned boundary;
        unsigned bytes_past_boundary;
        enum jump_placement placement;
};

struct rows {
        struct formatter formatter;
        struct line *lines; /* by offset */
        size_t n_lines;
        struct inlines inlines;
        uint32_t last_call;

        size_t next_instruction, next_block, next_loop, next_line;
};

/* The arguments are those of formatter_make(). */
struct rows rows_make(const struct listing *listing, const struct symbols *symbols, uint64_t time,
                      bool diffable);
void rows_deinit(struct rows *rows);

/* False at the end. The row lasts until the next call. */
bool rows_next(struct rows *rows, struct row *ret_row);
