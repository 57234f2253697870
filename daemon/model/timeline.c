/* SPDX-License-Identifier: MIT */
#include "model/timeline.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/macro.h"
#include "base/rangemap.h"

enum event_type {
        EVENT_VERSION,
        EVENT_UNLOAD,
        EVENT_UNMAP,
        EVENT_REGION,
};

struct timeline_event {
        uint64_t time;
        uint64_t start;
        uint64_t end;
        uint32_t order;
        enum event_type type : 2;
        uint32_t argument : 30; /* the version's index, or the region's kind */
};

#define EVENTS_MAX (1U << 30)

/* What holds which addresses at the instant that a replay has reached. Values are indexes. */
struct replay {
        struct timeline *timeline;
        struct rangemap versions;
        struct rangemap regions;
};

const char *version_origin_name(const struct version *version)
{
        static const char *const names[] = {
                [ORIGIN_LOADED] = "loaded",
                [ORIGIN_MOVED] = "moved",
                [ORIGIN_PATCHED] = "patched",
                [ORIGIN_INHERITED] = "inherited",
        };

        return version->origin < N_ELEMENTS(names) ? names[version->origin] : NULL;
}

void timeline_deinit(struct timeline *timeline)
{
        free(timeline->versions);
        free(timeline->regions);
        free(timeline->events);
        *timeline = (struct timeline){ 0 };
}

static int add_event(struct timeline *timeline, enum event_type type, uint64_t time,
                     uint64_t address, uint64_t size, size_t argument)
{
        struct timeline_event event = {
                .time = time,
                .start = address,
                .end = sum_u64(address, size),
                .order = (uint32_t)timeline->n_events,
                .type = type,
                .argument = (uint32_t)argument,
        };

        if (timeline->n_events == EVENTS_MAX)
                return -E2BIG;
        return ARRAY_APPEND(timeline->events, timeline->n_events, event);
}

int timeline_add_version(struct timeline *timeline, const struct version *version)
{
        int r = ARRAY_APPEND(timeline->versions, timeline->n_versions, *version);
        if (r < 0)
                return r;
        return add_event(timeline, EVENT_VERSION, version->begin, version->address, version->size,
                         timeline->n_versions - 1);
}

int timeline_add_unload(struct timeline *timeline, uint64_t time, uint64_t address)
{
        return add_event(timeline, EVENT_UNLOAD, time, address, 1, 0);
}

int timeline_add_unmap(struct timeline *timeline, uint64_t time, uint64_t address, uint64_t size)
{
        return add_event(timeline, EVENT_UNMAP, time, address, size, 0);
}

int timeline_add_region(struct timeline *timeline, uint64_t time, uint64_t address, uint64_t size,
                        enum region_kind kind)
{
        return add_event(timeline, EVENT_REGION, time, address, size, kind);
}

static void end_versions(struct replay *replay, const struct timeline_event *event)
{
        const struct range *range;

        while ((range = rangemap_first_in(&replay->versions, event->start, event->end))) {
                replay->timeline->versions[range->value].end = event->time;
                rangemap_remove(&replay->versions, range->start);
        }
}

static int begin_version(struct replay *replay, const struct timeline_event *event)
{
        struct range range = { .start = event->start, .end = event->end, .value = event->argument };
        bool empty = event->start == event->end;

        end_versions(replay, event);
        replay->timeline->versions[event->argument].end = empty ? event->time : TIME_NEVER;
        return empty ? 0 : rangemap_insert(&replay->versions, &range);
}

static int begin_region(struct replay *replay, uint64_t time, uint64_t start, uint64_t end,
                        enum region_kind kind)
{
        struct timeline *timeline = replay->timeline;
        struct range range = { .start = start, .end = end, .value = timeline->n_regions };
        struct region region = { start, end - start, time, TIME_NEVER, kind };

        if (start >= end || kind == REGION_NONE)
                return 0;

        int r = ARRAY_APPEND(timeline->regions, timeline->n_regions, region);
        return r < 0 ? r : rangemap_insert(&replay->regions, &range);
}

/* Unlike a name, a region lives on in the parts that are left of it. */
static int cut_regions(struct replay *replay, const struct timeline_event *event)
{
        const struct range *found;

        while ((found = rangemap_first_in(&replay->regions, event->start, event->end))) {
                struct range range = *found;
                enum region_kind kind = replay->timeline->regions[range.value].kind;

                replay->timeline->regions[range.value].end = event->time;
                rangemap_remove(&replay->regions, range.start);
                if (begin_region(replay, event->time, range.start, event->start, kind) < 0 ||
                    begin_region(replay, event->time, event->end, range.end, kind) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int replay_event(struct replay *replay, const struct timeline_event *event)
{
        const struct range *range;

        switch (event->type) {
        case EVENT_VERSION:
                return begin_version(replay, event);
        case EVENT_UNLOAD:
                range = rangemap_next(&replay->versions, event->start);
                if (range && range->start == event->start)
                        end_versions(replay, event);
                return 0;
        case EVENT_UNMAP:
                end_versions(replay, event);
                return 0;
        case EVENT_REGION:
                if (cut_regions(replay, event) < 0)
                        return -ENOMEM;
                return begin_region(replay, event->time, event->start, event->end, event->argument);
        }
        return -EINVAL;
}

static int compare_events(const void *left, const void *right)
{
        const struct timeline_event *a = left, *b = right;

        return a->time != b->time ? compare_u64(a->time, b->time) : compare_u64(a->order, b->order);
}

/* Nearly all come in order, so only the others are sorted, and then merged in. */
static int sort_events(struct timeline_event *events, size_t count)
{
        CLEANUP(freep) struct timeline_event *late = NULL;
        size_t n_kept = 0, n_late = 0;

        for (size_t i = 0; i < count; i++) {
                if (n_kept == 0 || events[i].time >= events[n_kept - 1].time)
                        events[n_kept++] = events[i];
                else if (ARRAY_APPEND(late, n_late, events[i]) < 0)
                        return -ENOMEM;
        }
        if (!late)
                return 0;

        qsort(late, n_late, sizeof(*late), compare_events);
        while (n_late > 0) {
                bool kept_is_last =
                        n_kept > 0 && compare_events(&events[n_kept - 1], &late[n_late - 1]) > 0;

                events[--count] = kept_is_last ? events[--n_kept] : late[--n_late];
        }
        return 0;
}

int timeline_settle(struct timeline *timeline)
{
        CLEANUP(freep) struct timeline_event *events = STEAL(timeline->events);
        struct replay replay = { .timeline = timeline };

        int r = sort_events(events, timeline->n_events);
        for (size_t i = 0; i < timeline->n_events && r == 0; i++)
                r = replay_event(&replay, &events[i]);

        timeline->n_events = 0;
        rangemap_deinit(&replay.versions);
        rangemap_deinit(&replay.regions);
        return r;
}

struct coverage timeline_coverage(const struct timeline *timeline, uint64_t time)
{
        struct coverage coverage = { 0 };

        for (size_t i = 0; i < timeline->n_versions; i++) {
                if (version_is_live(&timeline->versions[i], time)) {
                        coverage.functions++;
                        coverage.named_bytes += timeline->versions[i].size;
                }
        }
        for (size_t i = 0; i < timeline->n_regions; i++) {
                if (region_is_live(&timeline->regions[i], time)) {
                        coverage.regions++;
                        coverage.mapped_bytes += timeline->regions[i].size;
                }
        }
        for (size_t i = 0; i < timeline->n_gaps; i++)
                if (timeline->gaps[i].begin <= time && time < timeline->gaps[i].end)
                        coverage.unknown_bytes += timeline->gaps[i].size;
        return coverage;
}

struct step {
        uint64_t time;
        uint64_t bytes; /* added modulo 2^64 */
};

static int compare_steps(const void *left, const void *right)
{
        return compare_u64(((const struct step *)left)->time, ((const struct step *)right)->time);
}

int timeline_peak_time(const struct timeline *timeline, uint64_t limit, uint64_t *ret_time)
{
        size_t n_steps = 2 * timeline->n_regions;
        CLEANUP(freep) struct step *steps = calloc(n_steps + 1, sizeof(*steps));
        uint64_t bytes = 0, peak = 0;

        if (!steps)
                return -ENOMEM;

        for (size_t i = 0; i < timeline->n_regions; i++) {
                const struct region *region = &timeline->regions[i];

                steps[2 * i] = (struct step){ region->begin, region->size };
                steps[2 * i + 1] = (struct step){ region->end, -region->size };
        }
        qsort(steps, n_steps, sizeof(*steps), compare_steps);

        *ret_time = limit;
        for (size_t i = 0; i + 1 < n_steps && steps[i].time <= limit; i++) {
                bytes += steps[i].bytes;
                if (steps[i + 1].time > steps[i].time && bytes >= peak && bytes > 0) {
                        peak = bytes;
                        *ret_time = min_u64(steps[i + 1].time - 1, limit);
                }
        }
        return 0;
}
