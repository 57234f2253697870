/* SPDX-License-Identifier: MIT */
/*
 * A timeline's versions, on the recording's clock, for many lookups.
 *
 * Each version is filed under the address in its range that has the most trailing zeros. Versions
 * with one such pivot overlap, and so follow each other in time; and an address has only one
 * possible pivot for each number of zeros.
 */
#pragma once

#include <stdbool.h>

#include "base/rangemap.h"

struct slot {
        uint64_t pivot;
        uint64_t begin;
        uint64_t end;
        uint64_t address;
        uint32_t size;
        uint32_t version : 31; /* in the timeline */
        uint32_t first : 1;    /* no other had been in its range before */
};

/* What is known of an address at a time. Either may be NULL. */
struct neighbours {
        const struct slot *latest; /* the last to have begun there; it may have ended */
        const struct slot *next;   /* the first to begin there; only known if none is live */
};

/* A zeroed index is empty. Append slots, with all but `pivot` and `first`, then build it. */
struct index {
        struct slot *slots;
        size_t n_slots;
        uint64_t levels;      /* a bit for each number of zeros that occurs */
        struct rangemap span; /* all addresses that ever had code */
        uint64_t low, high;
        struct index_memo *memos;
};

int index_build(struct index *index);
void index_deinit(struct index *index);

struct neighbours index_find(struct index *index, uint64_t address, uint64_t time);

static inline bool slot_is_live(const struct slot *slot, uint64_t time)
{
        return slot && slot->begin <= time && time < slot->end;
}
