/* SPDX-License-Identifier: MIT */
/* A history's versions by address, for many look-ups. Make one per history, not per listing. */
#pragma once

#include <elf.h>

#include "store/history.h"

struct atlas {
        const struct history *history;
        uint64_t latest;             /* history_latest() */
        struct atlas_entry *entries; /* by pivot, then time */
        size_t n_entries;
        uint64_t halves; /* a bit for each size of block in use */
};

int atlas_init(struct atlas *atlas, const struct history *history);
void atlas_deinit(struct atlas *atlas);

/* NULL if nothing is there. */
const struct version *atlas_lookup(const struct atlas *atlas, uint64_t address, uint64_t time);

/* On Arm, the low bit of a pointer to code says Thumb, and is no part of the address. */
static inline uint64_t code_address(const struct history *history, uint64_t pointer)
{
        return history->machine == EM_ARM ? pointer & ~UINT64_C(1) : pointer;
}
