/* SPDX-License-Identifier: MIT */
#include "symbolize/timebase.h"

#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/now.h"
#include "store/counter.h"
#include "store/perfclock.h"

/* Between two anchors, and how fast it grows outside them. */
#define ERROR_BETWEEN (2 * NS_PER_US)
#define DRIFT_PER_ERROR 50000 /* 20 ppm */
#define ERROR_MAX (5 * NS_PER_MS)

struct present {
        struct anchor anchor; /* perf's clock is 0 if the kernel refused it */
        uint64_t counter_hz;
};

/* This machine's clocks. That takes a while, so they are read once, and only if needed. */
static struct present *read_present(void)
{
        CLEANUP(perf_clock_deinit) struct perf_clock clock = { 0 };
        static struct present present;
        static bool is_read;
        struct counter_facts counter;

        if (is_read)
                return &present;
        counter_probe(&counter);
        present.counter_hz = counter.hz;
        if (perf_clock_init(&clock) < 0 || !perf_clock_take_anchor(&clock, &present.anchor))
                counter_take_anchor(&present.anchor);
        is_read = true;
        return &present;
}

static bool recording_is_from_here(const struct recording_info *info)
{
        struct utsname system;

        return !info->host[0] || (uname(&system) == 0 && strcmp(system.nodename, info->host) == 0);
}

static enum clock_kind recording_clock(const struct recording_info *info)
{
        switch (info->clock_id) {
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

uint64_t timebase_convert(const struct timebase *timebase, uint64_t time)
{
        if (time == TIME_NEVER)
                return time;
        if (timebase->to != CLOCK_KIND_PERF)
                return clock_map_convert(&timebase->clocks, time, timebase->from, timebase->to);

        uint64_t ticks =
                clock_map_convert(&timebase->clocks, time, timebase->from, CLOCK_KIND_COUNTER);
        return timebase->info->has_conversion
                       ? ticks_to_perf(&timebase->info->conversion, ticks)
                       : clock_map_convert(&timebase->perf, ticks, CLOCK_KIND_COUNTER,
                                           CLOCK_KIND_PERF);
}

static void add_error(struct timebase *timebase, uint64_t distance)
{
        timebase->error = max_u64(timebase->error, ERROR_BETWEEN + distance / DRIFT_PER_ERROR);
}

/* A bare dump has no anchors, so the present has to do, for as long as it is near the recording. */
static void borrow_present(struct timebase *timebase, uint64_t first)
{
        struct present *present = read_present();

        timebase->clocks = (struct clock_map){ &present->anchor, 1, present->counter_hz };

        uint64_t now = timebase_convert(timebase, anchor_get(&present->anchor, timebase->from));
        add_error(timebase, distance_u64(now, first));
        add_error(timebase, excess_u64(now_ns(CLOCK_REALTIME), timebase->info->modified));
        if (!recording_is_from_here(timebase->info))
                timebase->error = UINT64_MAX;
}

static void gather_perf_anchors(struct timebase *timebase, const struct history *history)
{
        struct clock_map *map = &timebase->perf;

        map->counter_hz = history->meta.clocks.counter_hz;
        for (size_t i = 0; i < history->meta.perf_clock.n_anchors; i++)
                XAPPEND(map->anchors, map->n_anchors, history->meta.perf_clock.anchors[i]);

        /* A capture that ended with an anchor needs no later one. */
        bool closed = history->meta.end != TIME_NEVER && map->n_anchors > 1;
        if (closed || (history->identity.id[0] && !history->provenance.imported &&
                       !identity_is_of_this_boot(&history->identity)))
                return;

        const struct present *present = read_present();
        map->counter_hz = map->counter_hz ?: present->counter_hz;
        if (anchor_get(&present->anchor, CLOCK_KIND_PERF) != 0)
                XAPPEND(map->anchors, map->n_anchors, present->anchor);
}

/* Only the time that the recording and the history share matters. */
static void judge_perf_anchors(struct timebase *timebase, const struct history *history,
                               uint64_t first, uint64_t last)
{
        const struct clock_map *map = &timebase->perf;

        first = max_u64(first, timebase_convert(timebase, history->identity.begin));
        last = min_u64(last, timebase_convert(timebase, history->meta.end));
        add_error(timebase, excess_u64(anchor_get(&map->anchors[0], CLOCK_KIND_PERF), first));
        add_error(timebase,
                  excess_u64(last, anchor_get(&map->anchors[map->n_anchors - 1], CLOCK_KIND_PERF)));
}

int timebase_init(struct timebase *timebase, const struct history *history,
                  const struct recording_info *info, uint64_t first, uint64_t last,
                  struct error *error)
{
        *timebase = (struct timebase){
                .info = info,
                .from = history->identity.timeline,
                .to = recording_clock(info),
                .clocks = history->meta.clocks,
        };
        if (timebase->to == CLOCK_KIND_NONE)
                return error_set(error, -EDOM,
                                 "nothing relates the recording's clock %d to it; "
                                 "record with -k mono",
                                 info->clock_id);

        bool needs_perf_anchors = timebase->to == CLOCK_KIND_PERF && !info->has_conversion;
        if (needs_perf_anchors)
                gather_perf_anchors(timebase, history);
        if (needs_perf_anchors && timebase->perf.n_anchors == 0)
                return error_set(error, -EDOM,
                                 "it has no reading of perf's default clock, and none "
                                 "can be taken now; record with -k mono");

        enum clock_kind via = timebase->to == CLOCK_KIND_PERF ? CLOCK_KIND_COUNTER : timebase->to;
        if (!clock_map_relates(&timebase->clocks, timebase->from, via))
                borrow_present(timebase, first);
        else if (timebase->from != via)
                add_error(timebase, 0);
        if (needs_perf_anchors)
                judge_perf_anchors(timebase, history, first, last);

        if (timebase->error > ERROR_MAX)
                return error_set(
                        error, -EDOM,
                        "its %s clock and the recording's %s clock were never read together "
                        "near that time; inject right after recording, or record with -k mono",
                        clock_kind_name(timebase->from), clock_kind_name(timebase->to));
        return 0;
}

void timebase_deinit(struct timebase *timebase)
{
        free(timebase->perf.anchors);
}

static void convert_span(const struct timebase *timebase, uint64_t *begin, uint64_t *end)
{
        *begin = timebase_convert(timebase, *begin);
        *end = timebase_convert(timebase, *end);
}

static void convert_timeline(const struct timebase *timebase, struct timeline *timeline)
{
        for (size_t i = 0; i < timeline->n_versions; i++)
                convert_span(timebase, &timeline->versions[i].begin, &timeline->versions[i].end);
        for (size_t i = 0; i < timeline->n_regions; i++)
                convert_span(timebase, &timeline->regions[i].begin, &timeline->regions[i].end);
        for (size_t i = 0; i < timeline->n_gaps; i++) {
                convert_span(timebase, &timeline->gaps[i].begin, &timeline->gaps[i].end);
                timeline->gaps[i].until = timebase_convert(timebase, timeline->gaps[i].until);
        }
}

static void convert_observations(const struct timebase *timebase, struct history *history)
{
        struct rangemap watched = { 0 };
        const struct range *range;

        for (size_t i = 0; i < history->n_windows; i++)
                convert_span(timebase, &history->windows[i].time, &history->windows[i].until);
        RANGEMAP_FOREACH(range, &history->watched)
                xrangemap_cover(&watched, timebase_convert(timebase, range->start),
                                timebase_convert(timebase, range->end));
        rangemap_deinit(&history->watched);
        history->watched = watched;
}

/* Then every anchor relates perf's clock to the others. */
static void complete_anchors(const struct timebase *timebase, struct metadata *meta)
{
        free(STEAL(meta->perf_clock.anchors));
        meta->perf_clock.n_anchors = 0;
        for (size_t i = 0; i < meta->clocks.n_anchors; i++) {
                struct anchor *anchor = &meta->clocks.anchors[i];

                anchor_set(anchor, CLOCK_KIND_PERF,
                           timebase_convert(timebase, anchor_get(anchor, timebase->from)));
                XAPPEND(meta->perf_clock.anchors, meta->perf_clock.n_anchors, *anchor);
        }
}

void timebase_apply(const struct timebase *timebase, struct history *history)
{
        uint64_t *const unless_zero[] = { &history->meta.since, &history->latest_fact,
                                          &history->unread_since,
                                          &history->files.header.whole_since };

        convert_timeline(timebase, &history->timeline);
        convert_observations(timebase, history);
        convert_span(timebase, &history->identity.begin, &history->meta.end);
        for (size_t i = 0; i < N_ELEMENTS(unless_zero); i++)
                if (*unless_zero[i] != 0)
                        *unless_zero[i] = timebase_convert(timebase, *unless_zero[i]);
        if (timebase->to == CLOCK_KIND_PERF)
                complete_anchors(timebase, &history->meta);
        history->identity.timeline = (uint8_t)timebase->to;
        history->of_recording = true;
}
