/* SPDX-License-Identifier: MIT */
/* The source positions that an offset in a version stands for, with those of inlined calls. */
#pragma once

#include "store/history.h"
#include "store/inlines.h"

struct tables {
        struct function function; /* zeroed if it is damaged */
        struct inlines inlines;
        struct line *lines;
        size_t n_lines;
        struct rangemap polls;
        struct rangemap outermost; /* for its user, as in a placement */
};

/* `cache` starts empty, and has them by the version's pointer. */
struct tables *tables_get(struct rangemap *cache, const struct history *history,
                          const struct version *version);
const struct tables *tables_find(const struct rangemap *cache, const struct version *version);
void tables_forget(struct rangemap *cache);

/* The offset that tells best which calls a thread was in at this one. See polls.h. */
uint64_t tables_leaf_offset(const struct tables *tables, uint64_t offset);

struct position {
        const char *callee; /* no safe text; NULL for the last, which is in the function itself */
        struct line line;
};

/* From the innermost. Returns how many there are. */
size_t tables_positions(const struct tables *tables, uint64_t offset,
                        struct position ret_positions[INLINE_DEPTH_MAX + 1]);
