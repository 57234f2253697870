/* SPDX-License-Identifier: MIT */
#include "perfdata/relation.h"

#include <sys/utsname.h>

#include "base/buffer.h"
#include "base/now.h"
#include "store/counter.h"
#include "store/perfclock.h"

/* Between two anchors, and how fast it grows outside them. */
#define ERROR_BETWEEN (2 * NS_PER_US)
#define DRIFT_PER_ERROR 50000 /* 20 ppm */
#define ERROR_MAX (5 * NS_PER_MS)

static void read_present(struct present *present)
{
        CLEANUP(perf_clock_deinit) struct perf_clock clock = { 0 };
        struct counter_facts counter;

        if (present->read)
                return;
        counter_probe(&counter);
        present->counter_hz = counter.hz;
        if (perf_clock_init(&clock) < 0 || !perf_clock_take_anchor(&clock, &present->anchor))
                counter_take_anchor(&present->anchor);
        present->read = true;
}

static bool recording_is_from_here(const struct recording_facts *facts)
{
        struct utsname system;

        return !facts->host[0] ||
               (uname(&system) == 0 && strcmp(system.nodename, facts->host) == 0);
}

static enum clock_kind recording_clock(const struct recording_facts *facts)
{
        switch (facts->clock_id) {
        case RECORDING_DEFAULT_CLOCK:
                return CLOCK_KIND_PERF;
        case CLOCK_MONOTONIC:
                return CLOCK_KIND_MONOTONIC;
        case CLOCK_MONOTONIC_RAW:
                return CLOCK_KIND_RAW;
        case CLOCK_REALTIME:
                return CLOCK_KIND_REALTIME;
        default:
                return CLOCK_KIND_NONE;
        }
}

/* As the kernel documents it for struct perf_event_mmap_page. */
static uint64_t ticks_to_perf(const struct time_conversion *conversion, uint64_t ticks)
{
        if (conversion->mask != 0)
                ticks = conversion->cycles + ((ticks - conversion->cycles) & conversion->mask);
        return conversion->zero + (uint64_t)((unsigned __int128)ticks * conversion->multiplier >>
                                             (conversion->shift & 63));
}

uint64_t relation_convert(const struct relation *relation, uint64_t time)
{
        if (time == TIME_NEVER)
                return time;
        if (relation->to != CLOCK_KIND_PERF)
                return clock_map_convert(&relation->clocks, time, relation->from, relation->to);

        uint64_t ticks =
                clock_map_convert(&relation->clocks, time, relation->from, CLOCK_KIND_COUNTER);
        return relation->facts->has_conversion
                       ? ticks_to_perf(&relation->facts->conversion, ticks)
                       : clock_map_convert(&relation->perf, ticks, CLOCK_KIND_COUNTER,
                                           CLOCK_KIND_PERF);
}

static void add_error(struct relation *relation, uint64_t distance)
{
        relation->error = max_u64(relation->error, ERROR_BETWEEN + distance / DRIFT_PER_ERROR);
}

/* A bare dump has no anchors, so the present has to do, for as long as it is near the recording. */
static void borrow_present(struct relation *relation, uint64_t first, struct present *present)
{
        read_present(present);
        relation->clocks = (struct clock_map){ &present->anchor, 1, present->counter_hz };

        uint64_t now = relation_convert(relation, anchor_get(&present->anchor, relation->from));
        add_error(relation, distance_u64(now, first));
        add_error(relation, excess_u64(now_ns(CLOCK_REALTIME), relation->facts->modified));
        if (!recording_is_from_here(relation->facts))
                relation->error = UINT64_MAX;
}

static int gather_perf_anchors(struct relation *relation, const struct history *history,
                               struct present *present)
{
        struct clock_map *map = &relation->perf;
        int r = 0;

        map->counter_hz = history->clocks.counter_hz;
        for (size_t i = 0; r == 0 && i < history->perf_clock.n_anchors; i++)
                r = ARRAY_APPEND(map->anchors, map->n_anchors, history->perf_clock.anchors[i]);

        /* A capture that ended with an anchor needs no later one. */
        bool closed = history->end != TIME_NEVER && map->n_anchors > 1;
        if (r < 0 || closed ||
            (history->identity.id[0] && !history->imported &&
             !identity_is_of_this_boot(&history->identity)))
                return r;

        read_present(present);
        map->counter_hz = map->counter_hz ?: present->counter_hz;
        if (anchor_get(&present->anchor, CLOCK_KIND_PERF) == 0)
                return 0;
        return ARRAY_APPEND(map->anchors, map->n_anchors, present->anchor);
}

/* Only the time that the recording and the history share matters. */
static void judge_perf_anchors(struct relation *relation, const struct history *history,
                               uint64_t first, uint64_t last)
{
        const struct clock_map *map = &relation->perf;

        first = max_u64(first, relation_convert(relation, history->identity.begin));
        last = min_u64(last, relation_convert(relation, history->end));
        add_error(relation, excess_u64(anchor_get(&map->anchors[0], CLOCK_KIND_PERF), first));
        add_error(relation,
                  excess_u64(last, anchor_get(&map->anchors[map->n_anchors - 1], CLOCK_KIND_PERF)));
}

int relation_init(struct relation *relation, const struct history *history,
                  const struct recording_facts *facts, uint64_t first, uint64_t last,
                  struct present *present, struct fault *fault)
{
        *relation = (struct relation){
                .facts = facts,
                .from = history->identity.timeline,
                .to = recording_clock(facts),
                .clocks = history->clocks,
        };
        if (relation->to == CLOCK_KIND_NONE)
                return fault_set(fault, -EDOM,
                                 "nothing relates the recording's clock %d to it; "
                                 "record with -k mono",
                                 facts->clock_id);

        bool needs_perf_anchors = relation->to == CLOCK_KIND_PERF && !facts->has_conversion;
        if (needs_perf_anchors && gather_perf_anchors(relation, history, present) < 0)
                return fault_set(fault, -ENOMEM, "%m");
        if (needs_perf_anchors && relation->perf.n_anchors == 0)
                return fault_set(fault, -EDOM,
                                 "it has no reading of perf's default clock, and none "
                                 "can be taken now; record with -k mono");

        enum clock_kind via = relation->to == CLOCK_KIND_PERF ? CLOCK_KIND_COUNTER : relation->to;
        if (!clock_map_relates(&relation->clocks, relation->from, via))
                borrow_present(relation, first, present);
        else if (relation->from != via)
                add_error(relation, 0);
        if (needs_perf_anchors)
                judge_perf_anchors(relation, history, first, last);

        if (relation->error > ERROR_MAX)
                return fault_set(
                        fault, -EDOM,
                        "its %s clock and the recording's %s clock were never read together "
                        "near that time; inject right after recording, or record with -k mono",
                        clock_kind_name(relation->from), clock_kind_name(relation->to));
        return 0;
}

void relation_deinit(struct relation *relation)
{
        free(relation->perf.anchors);
}
