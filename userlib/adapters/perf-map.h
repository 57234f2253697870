/* SPDX-License-Identifier: MIT */
/* What the preload adapter and jitdumpctl agree on, since either may follow a perf map. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In the capture of a program that is known only by its map. */
#define PERF_MAP_RUNTIME "perf-map"
#define PERF_MAP_LACKS "lines, unwind tables, patches and unloads, which a perf map does not give"

#define PERF_MAP_JUMPS_MAX 64U

/*
 * A line ends all that it overlaps, unless it takes no more than the last few bytes of the line
 * before. That is a compiler writing a block over the jump that would have led to it, as YJIT does.
 */
static inline bool perf_map_cuts_short(uint64_t address, uint64_t last_address, uint64_t last_size)
{
        uint64_t kept = address - last_address;

        return kept > 0 && kept < last_size && last_size - kept <= PERF_MAP_JUMPS_MAX;
}
