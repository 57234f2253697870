/* SPDX-License-Identifier: MIT */
/* One capture's place in a pool: where it maps the object, and how a fact gets from there to it. */
#pragma once

#include "server/capture/capture.h"

/* The author of what is no news, and so goes to any capture. */
#define NO_AUTHOR UINT64_MAX

/* Times are on the timeline. */
struct view {
        struct capture *capture;
        struct pool *pool;
        LIST_ENTRY(view) pool_link;
        LIST_ENTRY(view) closed_link;
        struct charge charge;

        uint64_t start, end;
        uint64_t object, offset; /* of `start` */

        uint64_t earliest; /* the capture's own facts are about this object from then on */
        uint64_t since;    /* the others' are dated no earlier */
        uint64_t missed;   /* facts up to then were passed on before it joined */
        uint64_t doubted;  /* from then on the addresses may have had other memory */
        uint64_t until;    /* and from then on they had. Both are TIME_NEVER while it is open */

        bool filled;       /* the capture has the code that was there before */
        uint64_t complete; /* after a restart: it has all that was loaded before this time */
        uint64_t untold;   /* from this address on, the catalog may lack the capture's functions */
        bool known;        /* but all views that are filled have them */
};

static inline uint64_t view_size(const struct view *view)
{
        return view->end - view->start;
}

/* The capture's open views at these addresses, and then all its closed ones. */
struct view *view_next(const struct capture *capture, const struct view *previous, uint64_t start,
                       uint64_t end);

/* Gives a fact offsets for its addresses. False if it lies elsewhere, and a gap if partly so. */
bool view_translate(const struct view *view, struct fact *fact);

/* Defers a fact of the pool's for the capture. The item keeps its reference. */
void view_deliver(struct view *view, struct backlog_item item);

/* The same for a load that it may have already; without a parcel, for the end of names there. */
void view_restate(struct view *view, struct fact fact, struct parcel *parcel);
