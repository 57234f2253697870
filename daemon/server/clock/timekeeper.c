/* SPDX-License-Identifier: MIT */
#include "server/clock/timekeeper.h"

#include <string.h>
#include <unistd.h>

#include "base/macro.h"
#include "base/proc.h"

/* How far one CPU's counter may be ahead of another's. */
#define SKEW_MAX (10 * NS_PER_MS)

void timekeeper_init(struct timekeeper *keeper, const struct counter_facts *counter,
                     void (*read_clocks)(struct anchor *ret_anchor))
{
        keeper->counter = *counter;
        keeper->timeline = counter->invariant ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC;
        keeper->read_clocks = read_clocks;
        keeper->era = 1;
        keeper->monotonic_offset = proc_monotonic_offset(getpid());
        keeper->map = (struct clock_map){ .anchors = keeper->anchors, .counter_hz = counter->hz };
        timekeeper_choose_clock(keeper, CLOCK_KIND_NONE);
        timekeeper_anchor(keeper);
}

static const char *explain(enum clock_kind wanted, int perf_converts)
{
        if (wanted == CLOCK_KIND_COUNTER && perf_converts == 0)
                return "it is set so, though stock perf cannot convert TSC stamps on this machine";
        if (wanted != CLOCK_KIND_NONE)
                return "it is set so";
        if (perf_converts > 0)
                return "perf can convert TSC stamps on this machine";
        if (perf_converts == 0)
                return "the kernel gives perf no TSC conversion, as on most virtual machines";
        return "the kernel would not say whether perf can convert TSC stamps";
}

void timekeeper_choose_clock(struct timekeeper *keeper, enum clock_kind wanted)
{
        enum clock_kind best =
                keeper->counter.perf_converts > 0 ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC;

        keeper->dump_clock = wanted != CLOCK_KIND_NONE ? wanted : best;
        keeper->reason = explain(wanted, keeper->counter.perf_converts);
}

static uint64_t elapsed(const struct anchor *from, const struct anchor *to, enum clock_kind clock)
{
        return anchor_get(to, clock) - anchor_get(from, clock);
}

static bool is_later(const struct anchor *anchor, const struct anchor *than, enum clock_kind clock)
{
        return anchor_get(anchor, clock) > anchor_get(than, clock);
}

static bool follows(const struct anchor *anchor, const struct anchor *earlier)
{
        return is_later(anchor, earlier, CLOCK_KIND_MONOTONIC) &&
               is_later(anchor, earlier, CLOCK_KIND_COUNTER);
}

/* Drops every other anchor of the older half, so that the past is kept ever more thinly. */
static void thin_out(struct timekeeper *keeper)
{
        size_t kept = 0;

        for (size_t i = 0; i < keeper->map.n_anchors; i++)
                if (i % 2 == 0 || i >= TIMEKEEPER_ANCHORS_MAX / 2)
                        keeper->anchors[kept++] = keeper->anchors[i];
        keeper->map.n_anchors = kept;
}

static void refine_frequency(struct timekeeper *keeper, const struct anchor *now)
{
        uint64_t ns = elapsed(&keeper->first, now, CLOCK_KIND_RAW);
        double hz = (double)elapsed(&keeper->first, now, CLOCK_KIND_COUNTER) * 1e9 / (double)ns;
        double ratio = hz / (double)keeper->counter.hz;

        /* A counter that ran on through a suspend would spoil the figure. */
        if (ns > NS_PER_S && ratio > 0.9999 && ratio < 1.0001 &&
            strcmp(keeper->counter.hz_source, "measured") == 0)
                keeper->counter.hz = keeper->map.counter_hz = (uint64_t)hz;
}

const struct anchor *timekeeper_anchor(struct timekeeper *keeper)
{
        struct clock_map *map = &keeper->map;
        struct anchor now;

        keeper->read_clocks(&now);
        anchor_set(&now, CLOCK_KIND_MONOTONIC,
                   anchor_get(&now, CLOCK_KIND_MONOTONIC) - (uint64_t)keeper->monotonic_offset);
        anchor_set(&now, CLOCK_KIND_RAW,
                   anchor_get(&now, CLOCK_KIND_RAW) - (uint64_t)keeper->monotonic_offset);

        if (map->n_anchors > 0 && !follows(&now, &map->anchors[map->n_anchors - 1])) {
                const struct anchor *newest = &map->anchors[map->n_anchors - 1];

                if (elapsed(newest, &now, CLOCK_KIND_MONOTONIC) < SKEW_MAX)
                        return newest;
                keeper->former = *newest;
                keeper->era++;
                map->n_anchors = 0;
        }
        if (map->n_anchors == 0)
                keeper->first = now;
        else
                refine_frequency(keeper, &now);

        if (map->n_anchors == TIMEKEEPER_ANCHORS_MAX)
                thin_out(keeper);
        map->anchors[map->n_anchors] = now;
        return &map->anchors[map->n_anchors++];
}

bool timekeeper_adopt(struct timekeeper *keeper, const struct anchor *anchor)
{
        struct anchor *anchors = keeper->anchors;
        size_t position = 0;

        if (keeper->map.n_anchors == TIMEKEEPER_ANCHORS_MAX)
                thin_out(keeper);
        while (position < keeper->map.n_anchors && follows(anchor, &anchors[position]))
                position++;
        if (position == keeper->map.n_anchors || !follows(&anchors[position], anchor))
                return !is_later(anchor, timekeeper_anchor(keeper), CLOCK_KIND_COUNTER);

        memmove(&anchors[position + 1], &anchors[position],
                (keeper->map.n_anchors++ - position) * sizeof(*anchors));
        anchors[position] = *anchor;
        return true;
}

/* The clock's newest reading, which is a fresh one if `time` is past the last anchor. */
static uint64_t reach(struct timekeeper *keeper, uint64_t time, enum clock_kind clock)
{
        uint64_t newest = anchor_get(&keeper->anchors[keeper->map.n_anchors - 1], clock);

        return time <= newest ? newest : timekeeper_now(keeper, clock);
}

bool timekeeper_admit(struct timekeeper *keeper, uint64_t *time, enum clock_kind clock,
                      int64_t monotonic_offset)
{
        if (clock == CLOCK_KIND_MONOTONIC)
                *time -= monotonic_offset > 0 ? min_u64(*time, (uint64_t)monotonic_offset)
                                              : (uint64_t)monotonic_offset;

        uint64_t now = reach(keeper, *time, clock);
        if (*time <= now)
                return true;
        if (*time - now > timekeeper_duration(keeper, SKEW_MAX, clock))
                return false;
        *time = now;
        return true;
}

uint64_t timekeeper_convert(struct timekeeper *keeper, uint64_t time, enum clock_kind from,
                            enum clock_kind to)
{
        if (from == to)
                return time;
        reach(keeper, time, from);
        return clock_map_convert(&keeper->map, time, from, to);
}

uint64_t timekeeper_admit_or_now(struct timekeeper *keeper, uint64_t time, unsigned clock,
                                 int64_t monotonic_offset, enum clock_kind to)
{
        if (time == 0 || (clock != CLOCK_KIND_MONOTONIC && clock != CLOCK_KIND_COUNTER) ||
            !timekeeper_admit(keeper, &time, clock, monotonic_offset))
                return timekeeper_now(keeper, to);
        return timekeeper_convert(keeper, time, clock, to);
}

uint64_t timekeeper_duration(const struct timekeeper *keeper, uint64_t ns, enum clock_kind clock)
{
        return clock == CLOCK_KIND_COUNTER ? ns / NS_PER_US * (keeper->counter.hz / 1000) / 1000
                                           : ns;
}
