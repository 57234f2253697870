/* SPDX-License-Identifier: MIT */
/*
 * The last so many address ranges to which something happened, and when. Streams and the tracker
 * are read in turns, so a record may arrive after later events. A zeroed list is empty.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct recent {
        struct recent_range *ranges;
        size_t count;
        size_t next; /* where the next one goes */
        uint64_t latest;
};

void recent_deinit(struct recent *recent);

/* Forgets the oldest when the list is full, and this one if there is no memory. */
void recent_add(struct recent *recent, uint64_t start, uint64_t end, uint64_t time);

/* Gives the times, up to `limit` of them and last added first, of overlaps later than `time`. */
size_t recent_find(const struct recent *recent, uint64_t start, uint64_t end, uint64_t time,
                   uint64_t *ret_times, size_t limit);
