/* SPDX-License-Identifier: MIT */
#include "server/recent.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/macro.h"

#define RECENT_MAX 4096

struct recent_range {
        uint64_t start;
        uint64_t end;
        uint64_t time;
};

void recent_deinit(struct recent *recent)
{
        free(recent->ranges);
        *recent = (struct recent){ 0 };
}

void recent_add(struct recent *recent, uint64_t start, uint64_t end, uint64_t time)
{
        struct recent_range range = { start, end, time };

        if (recent->count == RECENT_MAX)
                recent->ranges[recent->next] = range;
        else if (ARRAY_APPEND(recent->ranges, recent->count, range) < 0)
                return;
        recent->next = (recent->next + 1) % RECENT_MAX;
        recent->latest = max_u64(recent->latest, time);
}

size_t recent_find(const struct recent *recent, uint64_t start, uint64_t end, uint64_t time,
                   uint64_t *ret_times, size_t limit)
{
        size_t n_found = 0;

        if (time >= recent->latest)
                return 0;
        for (size_t age = 1; age <= recent->count && n_found < limit; age++) {
                const struct recent_range *range =
                        &recent->ranges[(recent->next + RECENT_MAX - age) % RECENT_MAX];

                if (range->time > time && range->start < end && start < range->end)
                        ret_times[n_found++] = range->time;
        }
        return n_found;
}
