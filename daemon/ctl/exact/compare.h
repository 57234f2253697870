/* SPDX-License-Identifier: MIT */
/*
 * Finds what a capture lacks of a page's snapshots. Where a function has other bytes than were
 * reported, that is a patch. Memory that was written and that no function has becomes stubs.
 *
 * A change is dated at the start of its window: a runtime patches a call long after the old call
 * was made, and just before the new one is. Whatever the runtime itself reports, even a little
 * later, keeps the runtime's own time.
 */
#pragma once

#include "ctl/exact/claims.h"

struct difference {
        enum fact_type type;  /* a patch, the load of a stub, or an unload */
        uint64_t time, until; /* its window; the two are equal if it has none */
        uint64_t address;
        struct bytes code, overhang;
};

/* Times are on the capture's timeline. */
struct round {
        enum clock_kind timeline;
        uint64_t horizon;  /* snapshots that were seen later wait for another round */
        uint64_t lateness; /* how long after that the capture has all that was reported */
        uint64_t floor;    /* nothing is dated earlier */

        const struct claim_index *index;
        uint64_t oldest; /* what the index reaches back to. A page that needs more has to wait */
        void (*handle)(void *userdata, const struct difference *difference);
        void *userdata;
};

/* The time from which the page has yet to be compared; TIME_NEVER if this round cannot. */
uint64_t compare_since(const struct page *page, const struct round *round);

/* Whether it has changed, or did so recently enough for its code to have been reported since. */
bool compare_is_due(const struct page *page, const struct round *round);

/* Advances `page->compared`. */
void compare_page(struct page *page, const struct round *round);
