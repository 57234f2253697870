/* SPDX-License-Identifier: MIT */
/* Clocks and figures for the benchmarks' programs, each of which prints one JSON object. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <x86intrin.h>

/* Fenced, so that none of the timed work slips past it. */
static inline uint64_t ticks(void)
{
        _mm_lfence();
        uint64_t now = __rdtsc();
        _mm_lfence();
        return now;
}

double ticks_per_ns(void);
double seconds_now(void);

/* Zeroed, and with its pages in place. */
void *allocate(size_t size);

/* Prints the mean, median, p99 and p99.9 in nanoseconds, and sorts the durations. */
void print_distribution(uint64_t *durations, size_t count);
