/* SPDX-License-Identifier: MIT */
/* The symbols of one capture or dump: which function is at an address at a time, if that is known.
 */
#pragma once

#include <elf.h>

#include "model/index.h"
#include "store/instants.h"

/* Make one for each history, not for each question. A zeroed one is empty. */
struct symbols {
        const struct history *history;
        uint64_t latest; /* history_latest() */
        struct index index;
};

/* On Arm, the low bit of a pointer to code says Thumb, and is no part of the address. */
static inline uint64_t code_address(const struct history *history, uint64_t pointer)
{
        return history->meta.machine == EM_ARM ? pointer & ~UINT64_C(1) : pointer;
}

/* For the addresses from `first` to `last` alone, which is quicker. */
static inline int symbols_init_range(struct symbols *symbols, const struct history *history,
                                     uint64_t first, uint64_t last)
{
        *symbols = (struct symbols){ .history = history, .latest = history_latest(history) };
        return index_init(&symbols->index, &history->timeline, code_address(history, UINT64_MAX),
                          first, last);
}

static inline int symbols_init(struct symbols *symbols, const struct history *history)
{
        return symbols_init_range(symbols, history, 0, UINT64_MAX);
}

/* For some of its versions and gaps, in a timeline that is borrowed. */
static inline int symbols_init_part(struct symbols *symbols, const struct history *history,
                                    const struct timeline *part)
{
        *symbols = (struct symbols){ .history = history, .latest = history_latest(history) };
        return index_init(&symbols->index, part, code_address(history, UINT64_MAX), 0, UINT64_MAX);
}

static inline void symbols_deinit(struct symbols *symbols)
{
        index_deinit(&symbols->index);
}

static inline struct answer symbols_find(const struct symbols *symbols, uint64_t address,
                                         uint64_t time)
{
        return index_find(&symbols->index, address, time);
}
