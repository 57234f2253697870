/* SPDX-License-Identifier: MIT */
/* What was seen of one page of another process's JIT memory, from one look to the next. */
#pragma once

#include "base/bytes.h"
#include "base/macro.h"
#include "store/clock.h"
#include "wire.h"

/* Whatever the size of the machine's own pages. */
#define PAGE_BYTES 4096U

/* An instruction may begin in the page and end in the next. */
#define SNAPSHOT_BYTES (PAGE_BYTES + WIRE_OVERHANG_MAX)

/* These bytes came to be there between two looks. Anchors are of the initial time namespace. */
struct snapshot {
        struct snapshot *next;
        struct anchor since; /* just before the last look that found others, or no page */
        struct anchor seen;  /* just after the first that found these */

        /* The longest that the page may have had other bytes, between two looks that found these.
         */
        struct {
                struct anchor from, until;
        } pause;

        uint8_t bytes[SNAPSHOT_BYTES];
};

struct page {
        uint64_t address;
        struct snapshot *first, *last; /* in time order; there is always one */
        struct anchor checked;         /* just before the latest look */
        unsigned streak;               /* of looks that each found a change */

        /* On the capture's timeline: it has all up to then. 0 if not even `first` is compared. */
        uint64_t compared;
};

static inline uint64_t monotonic_of(const struct anchor *anchor)
{
        return anchor_get(anchor, CLOCK_KIND_MONOTONIC);
}
