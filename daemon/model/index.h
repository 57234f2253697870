/* SPDX-License-Identifier: MIT */
/* A timeline's versions and gaps, by address and time. A zeroed index is empty. */
#pragma once

#include "model/timeline.h"

struct index_table {
        struct index_entry *entries; /* by pivot, then time */
        size_t n_entries;
        uint64_t halves[65]; /* of each size of block in use */
        size_t n_halves;
        uint64_t first, last; /* no entry has an address outside these */
};

struct index {
        const struct timeline *timeline;
        uint64_t mask; /* the bits of a version's address that count */
        struct index_table versions, gaps;
        struct index_memo *memos;
};

/* At an address and a time there is a version, or a gap, or neither. */
struct answer {
        const struct version *version;
        const struct gap *gap;

        /* Without a version: the last that had the address, and the next to have it, if any. */
        const struct version *before, *after;
};

/*
 * Borrows the timeline, and answers for the addresses from `first` to `last`. For few addresses
 * this takes one pass and no sorting. It needs index_deinit() even after a failure.
 */
int index_init(struct index *index, const struct timeline *timeline, uint64_t mask, uint64_t first,
               uint64_t last);
void index_deinit(struct index *index);

struct answer index_find(const struct index *index, uint64_t address, uint64_t time);

/*
 * The first time from `from` on at which a version or a gap begins or ends in these addresses, or
 * `until` if there is none before that.
 */
uint64_t index_next_change(const struct index *index, uint64_t address, uint64_t size,
                           uint64_t from, uint64_t until);
