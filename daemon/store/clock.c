/* SPDX-License-Identifier: MIT */
#include "store/clock.h"

#include "base/bisect.h"
#include "base/macro.h"

const char *clock_kind_name(enum clock_kind kind)
{
        static const char *const names[CLOCK_KIND_COUNT] = {
                [CLOCK_KIND_MONOTONIC] = "monotonic", [CLOCK_KIND_COUNTER] = "tsc",
                [CLOCK_KIND_RAW] = "monotonic_raw",   [CLOCK_KIND_REALTIME] = "realtime",
                [CLOCK_KIND_PERF] = "perf",
        };

        return kind < CLOCK_KIND_COUNT ? names[kind] : NULL;
}

static uint64_t clock_hz(const struct clock_map *map, enum clock_kind kind)
{
        return kind == CLOCK_KIND_COUNTER ? map->counter_hz : NS_PER_S;
}

static bool clock_is_known(const struct clock_map *map, enum clock_kind kind)
{
        return map->n_anchors > 0 && clock_hz(map, kind) > 0 &&
               anchor_get(&map->anchors[0], kind) != 0 &&
               anchor_get(&map->anchors[map->n_anchors - 1], kind) != 0;
}

bool clock_map_relates(const struct clock_map *map, enum clock_kind a, enum clock_kind b)
{
        if (a == CLOCK_KIND_NONE || b == CLOCK_KIND_NONE)
                return false;
        return a == b || (clock_is_known(map, a) && clock_is_known(map, b));
}

static uint64_t scale(uint64_t value, uint64_t numerator, uint64_t denominator)
{
        unsigned __int128 result = (unsigned __int128)value * numerator / max_u64(denominator, 1);

        return result > UINT64_MAX ? UINT64_MAX : (uint64_t)result;
}

static uint64_t extrapolate(const struct clock_map *map, const struct anchor *anchor, uint64_t time,
                            enum clock_kind from, enum clock_kind to)
{
        uint64_t origin = anchor_get(anchor, from), target = anchor_get(anchor, to);
        uint64_t distance =
                scale(distance_u64(time, origin), clock_hz(map, to), clock_hz(map, from));

        if (time < origin)
                return excess_u64(target, distance);
        return sum_u64(target, distance);
}

static size_t count_anchors_until(const struct clock_map *map, uint64_t time, enum clock_kind kind)
{
        size_t count = map->n_anchors, skipped = 0;

        /* The daemon's times nearly always lie between its two newest anchors. */
        if (count > 2 && anchor_get(&map->anchors[count - 2], kind) <= time)
                skipped = count - 1;
        return skipped +
               BISECT(i, count - skipped, anchor_get(&map->anchors[skipped + i], kind) <= time);
}

uint64_t clock_map_convert(const struct clock_map *map, uint64_t time, enum clock_kind from,
                           enum clock_kind to)
{
        if (from == to || map->n_anchors == 0)
                return time;

        size_t n_before = count_anchors_until(map, time, from);
        const struct anchor *before = &map->anchors[n_before > 0 ? n_before - 1 : 0];

        /* The wall clock jumps, and a jump must not be smeared over the time before it. */
        if (n_before == 0 || n_before == map->n_anchors || from == CLOCK_KIND_REALTIME ||
            to == CLOCK_KIND_REALTIME)
                return extrapolate(map, before, time, from, to);

        const struct anchor *after = before + 1;

        return anchor_get(before, to) + scale(time - anchor_get(before, from),
                                              anchor_get(after, to) - anchor_get(before, to),
                                              anchor_get(after, from) - anchor_get(before, from));
}
