/* SPDX-License-Identifier: MIT */
/*
 * Relating clocks. An anchor is one instant read on all of them; between two anchors, each clock is
 * taken to run evenly.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These numbers are stored in sidecars, and the first two are those of the wire protocol. */
enum clock_kind {
        CLOCK_KIND_NONE,
        CLOCK_KIND_MONOTONIC,
        CLOCK_KIND_COUNTER, /* the TSC, or CNTVCT on arm64; "tsc" to users */
        CLOCK_KIND_RAW,     /* CLOCK_MONOTONIC_RAW */
        CLOCK_KIND_REALTIME,
        CLOCK_KIND_PERF, /* the scheduler's clock, which is perf's default */
        CLOCK_KIND_COUNT,
};

/* "monotonic", "tsc", "monotonic_raw", "realtime", "perf"; NULL for none. */
const char *clock_kind_name(enum clock_kind kind);

/* A clock that could not be read is 0. */
struct anchor {
        uint64_t readings[CLOCK_KIND_COUNT - 1];
};

static inline uint64_t anchor_get(const struct anchor *anchor, enum clock_kind kind)
{
        return anchor->readings[kind - 1];
}

static inline void anchor_set(struct anchor *anchor, enum clock_kind kind, uint64_t reading)
{
        anchor->readings[kind - 1] = reading;
}

struct clock_map {
        struct anchor *anchors; /* oldest first */
        size_t n_anchors;
        uint64_t counter_hz; /* the slope outside the anchors; 0 if unknown */
};

/* Whether clock_map_convert() can relate the two. */
bool clock_map_relates(const struct clock_map *map, enum clock_kind a, enum clock_kind b);

/* A later time never converts to an earlier one, unless the wall clock was set back. */
uint64_t clock_map_convert(const struct clock_map *map, uint64_t time, enum clock_kind from,
                           enum clock_kind to);
