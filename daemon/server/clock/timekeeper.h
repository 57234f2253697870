/* SPDX-License-Identifier: MIT */
/*
 * The daemon's clocks. A stamp is only ever converted between an anchor before it and one after, so
 * conversions follow NTP's slewing and keep their order. CLOCK_MONOTONIC is that of the initial
 * time namespace, as for perf and BPF.
 */
#pragma once

#include "store/counter.h"
#include "store/perfclock.h"

#define TIMEKEEPER_ANCHORS_MAX 2048

struct timekeeper {
        struct counter_facts counter;
        enum clock_kind timeline;   /* of new sidecars */
        enum clock_kind dump_clock; /* of new dumps, unless their process chooses */
        const char *reason;

        void (*read_clocks)(struct anchor *ret_anchor);
        int64_t monotonic_offset; /* of our own time namespace */
        struct anchor first;      /* the base for measuring the frequency */
        uint64_t era;             /* from 1; a suspend that resets the counter begins the next */
        struct anchor former;     /* the last of the era before */
        struct perf_clock perf_clock;
        struct anchor probed_anchor; /* from before the start, for when that clock is refused */
        struct clock_map map;
        struct anchor anchors[TIMEKEEPER_ANCHORS_MAX];
};

void timekeeper_init(struct timekeeper *keeper, const struct counter_facts *counter,
                     void (*read_clocks)(struct anchor *ret_anchor));

/* `wanted` is none for the best that perf can use. */
void timekeeper_choose_clock(struct timekeeper *keeper, enum clock_kind wanted);

/* Takes an anchor, and returns it. It lasts until the next call. */
const struct anchor *timekeeper_anchor(struct timekeeper *keeper);

static inline uint64_t timekeeper_now(struct timekeeper *keeper, enum clock_kind clock)
{
        return anchor_get(timekeeper_anchor(keeper), clock);
}

/* Adds an anchor that an earlier daemon took in this boot. False if it is of another era. */
bool timekeeper_adopt(struct timekeeper *keeper, const struct anchor *anchor);

/*
 * Takes a client's stamp out of its time namespace, and back to now if it is only just ahead. False
 * for one that is in the future.
 */
bool timekeeper_admit(struct timekeeper *keeper, uint64_t *time, enum clock_kind clock,
                      int64_t monotonic_offset);

uint64_t timekeeper_convert(struct timekeeper *keeper, uint64_t time, enum clock_kind from,
                            enum clock_kind to);

/* A time that a client gave, on the clock `to`; now, if it gave none that can be true. */
uint64_t timekeeper_admit_or_now(struct timekeeper *keeper, uint64_t time, unsigned clock,
                                 int64_t monotonic_offset, enum clock_kind to);

/* A duration in the clock's units. */
uint64_t timekeeper_duration(const struct timekeeper *keeper, uint64_t ns, enum clock_kind clock);
