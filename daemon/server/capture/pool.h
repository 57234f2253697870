/* SPDX-License-Identifier: MIT */
/*
 * A pool is the captures whose processes map one shared object. Each has a view of it, and gets a
 * copy of the facts that the others report there, so readers need nothing but the one capture.
 *
 * A pool with a single capture is dormant and costs nothing. An active one works in rounds, as a
 * capture does: it takes a horizon, waits until all members have stored what they had reported by
 * then, and passes those facts on in time order. Its own facts have offsets for addresses.
 */
#pragma once

#include "server/capture/capture.h"

/* Times are on the timeline. */
struct view {
        struct capture *capture;
        struct pool *pool;
        LIST_ENTRY(view) pool_link;
        LIST_ENTRY(view) closed_link;

        uint64_t start, end;
        uint64_t object, offset; /* of `start` */

        uint64_t earliest; /* the capture's own facts are about this object from then on */
        uint64_t since;    /* the others' are dated no earlier */
        uint64_t doubted;  /* from then on the addresses may have had other memory */
        uint64_t until;    /* and from then on they had. Both are TIME_NEVER while it is open */

        bool filled;       /* the capture has the code that was there before */
        uint64_t complete; /* after a restart: it has all that was loaded before this time */
        uint64_t untold;   /* from this address on, the catalog may lack the capture's functions */
        bool known;        /* but all views that are filled have them */
};

/* Adds a copy of a view whose addresses are free. Returns NULL without memory. */
struct view *pool_join(const struct view *view);

/* Its mapping went at some time from `time` to `until`. It is freed once the pool is past that. */
void pool_close(struct view *view, uint64_t time, uint64_t until);

/* For when the view has come to lack code. */
void pool_refill(struct view *view);

bool pool_is_active(const struct pool *pool);

/* These are about all pools of a capture. */

void pools_leave(struct capture *capture);

/* For a fact that the process has reported, after code_store(). */
void pools_publish(struct capture *capture, const struct fact *fact,
                   const struct function *function);

/* For one that it has lost, or a gap. */
void pools_publish_loss(struct capture *capture, const struct fact *fact);

/* Whether it has been given all up to that CLOCK_MONOTONIC time. If not, it will be. */
bool pools_catch_up(struct capture *capture, uint64_t time);
