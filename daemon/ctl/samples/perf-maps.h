/* SPDX-License-Identifier: MIT */
/* The names in the perf maps that a recording's processes wrote themselves. */
#pragma once

#include "base/intern.h"
#include "symbolize/process.h"

/* Zeroed, it is empty. */
struct perf_maps {
        struct rangemap read;   /* covers the numbers of processes */
        struct rangemap *names; /* by those; with numbers of `strings` as values */
        size_t count;
        struct intern strings;
};

void perf_maps_deinit(struct perf_maps *maps);

/* NULL too where the map has several, since it does not tell which was there when. */
const char *perf_maps_find(struct perf_maps *maps, const struct processes *processes,
                           const struct recording_info *info, const struct process *process,
                           uint64_t address);
