/* SPDX-License-Identifier: MIT */
/* From the times of a capture or a dump to those of a recording. */
#pragma once

#include "perfdata/header.h"
#include "store/history.h"

struct timebase {
        const struct recording_info *info;
        enum clock_kind from, to;
        struct clock_map clocks; /* borrowed from the history, or from the present */
        struct clock_map perf;   /* owned: from the counter to perf's default clock */
        uint64_t error;          /* a bound, in nanoseconds */
};

/*
 * `first` and `last` are the recording's times. Fails with -EDOM, and the reason as the end of a
 * sentence, where the clocks cannot be related closely enough.
 */
int timebase_init(struct timebase *timebase, const struct history *history,
                  const struct recording_info *info, uint64_t first, uint64_t last,
                  struct error *error);
void timebase_deinit(struct timebase *timebase);

/* Keeps TIME_NEVER. */
uint64_t timebase_convert(const struct timebase *timebase, uint64_t time);

/* Puts all its times on the recording's clock, which becomes its timeline. */
void timebase_apply(const struct timebase *timebase, struct history *history);
