/* SPDX-License-Identifier: MIT */
/*
 * Reads perf's default clock, which no system call gives. Renaming a thread makes a record in a
 * perf event of its own, and that record has the time.
 */
#pragma once

#include "store/clock.h"

/* A zeroed one is closed. It is for the thread that opened it. */
struct perf_clock {
        struct perf_event_mmap_page *page;
};

int perf_clock_init(struct perf_clock *clock);
void perf_clock_deinit(struct perf_clock *clock);

/* An anchor with all clocks, of which perf's is right to a microsecond or two. */
bool perf_clock_take_anchor(struct perf_clock *clock, struct anchor *ret_anchor);
