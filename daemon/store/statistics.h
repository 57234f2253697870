/* SPDX-License-Identifier: MIT */
/* What a runtime tells of one compilation. The layout is that of the wire and of the sidecar. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A longer section is cut to this, which leaves room for later versions. */
#define STATISTICS_SIZE_MAX 1024

enum statistic {
        STATISTIC_IL_BYTES,
        STATISTIC_BASIC_BLOCKS,
        STATISTIC_COMPILE_CYCLES, /* ticks of the counter */
        STATISTIC_COMPILE_NS,
        STATISTIC_RUNTIME_CYCLES, /* the part of those that went to calls back into the runtime */
        STATISTIC_RUNTIME_NS,
        STATISTIC_COUNT,
};

struct statistics {
        uint64_t method_index; /* 0: none */
        char opt_level[32];
        uint64_t known; /* a bit for each of the values */
        uint64_t values[STATISTIC_COUNT];
};

static inline bool statistics_has(const struct statistics *statistics, enum statistic which)
{
        return statistics->known >> which & 1;
}
