/* SPDX-License-Identifier: MIT */
#include "gaps.h"

#include <stddef.h>

/* Code that lies closer shares a gap, which leaves the others for other heaps. */
#define NEAR (16U << 10)

static uint64_t distance(const struct range *a, const struct range *b)
{
        return a->start > b->end ? a->start - b->end : b->start > a->end ? b->start - a->end : 0;
}

static void widen(struct range *gap, const struct range *range)
{
        uint64_t size = gap->end - gap->start;

        if (range->start < gap->start) {
                gap->start -= size < gap->start ? size : gap->start;
                gap->start = range->start < gap->start ? range->start : gap->start;
        }
        if (range->end > gap->end) {
                gap->end = gap->end + size < size ? UINT64_MAX : gap->end + size;
                gap->end = range->end > gap->end ? range->end : gap->end;
        }
}

bool gaps_add(struct gaps *gaps, struct range *range)
{
        struct range *nearest = NULL;

        for (struct range *it = gaps->ranges; it < gaps->ranges + gaps->count; it++) {
                if (it->start <= range->start && range->end <= it->end)
                        return false;
                if (!nearest || distance(it, range) < distance(nearest, range))
                        nearest = it;
        }

        if (!nearest || (gaps->count < GAPS_MAX && distance(nearest, range) > NEAR)) {
                gaps->ranges[gaps->count++] = *range;
        } else {
                widen(nearest, range);
                *range = *nearest;
        }
        return true;
}
