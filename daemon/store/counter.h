/* SPDX-License-Identifier: MIT */
/* This machine's cycle counter: the TSC, or CNTVCT on arm64. */
#pragma once

#include "store/clock.h"

struct counter_facts {
        uint64_t hz;           /* 0: there is no counter */
        const char *hz_source; /* "kernel", "cpu", "hypervisor" or "measured" */
        bool invariant;        /* it runs at one rate, and alike on all CPUs */
        /* 1: perf can convert counter stamps; 0: it cannot; a negative errno: asking was refused */
        int perf_converts;
};

/* Takes 20 ms where the frequency has to be measured. */
void counter_probe(struct counter_facts *ret_facts);

struct counter_measurement {
        uint64_t hz;
        uint64_t error_hz; /* a bound, which a busy machine can widen but not break */
};

/* Counts ticks against CLOCK_MONOTONIC_RAW, asleep for about this long. */
struct counter_measurement counter_measure(uint64_t ns);

/* Reads all clocks but perf's, as the caller's time namespace shows them. */
void counter_take_anchor(struct anchor *ret_anchor);
