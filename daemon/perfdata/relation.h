/* SPDX-License-Identifier: MIT */
/* From the times of a capture or a dump to those of a recording. */
#pragma once

#include "perfdata/recording.h"
#include "store/history.h"

/* This machine's clocks now, read once and only if needed. A zeroed one is not read yet. */
struct present {
        bool read;
        struct anchor anchor; /* perf's clock is 0 if the kernel refused it */
        uint64_t counter_hz;
};

struct relation {
        const struct recording_facts *facts;
        enum clock_kind from, to;
        struct clock_map clocks; /* borrowed from the history, or from the present */
        struct clock_map perf;   /* owned: from the counter to perf's default clock */
        uint64_t error;          /* a bound, in nanoseconds */
};

/*
 * `first` and `last` are the recording's times. Fails with -EDOM, and the reason as the end of a
 * sentence, where the clocks cannot be related closely enough.
 */
int relation_init(struct relation *relation, const struct history *history,
                  const struct recording_facts *facts, uint64_t first, uint64_t last,
                  struct present *present, struct fault *fault);
void relation_deinit(struct relation *relation);

/* Keeps TIME_NEVER. */
uint64_t relation_convert(const struct relation *relation, uint64_t time);
