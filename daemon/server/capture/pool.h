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

#include "server/capture/view.h"

/* Adds a copy of a view whose addresses are free. NULL without memory, or at the user's limit. */
struct view *pool_join(const struct view *model);

/* Its mapping went at some time from `time` to `until`. It is freed once the pool is past that. */
void pool_close(struct view *view, uint64_t time, uint64_t until);

/* For when the view has come to lack code. */
void pool_refill(struct view *view);

bool pool_is_active(const struct pool *pool);

/* For an active one. It takes the item's reference. */
void pool_add(struct pool *pool, struct backlog_item item);

/* For a capture that was refused a view: gives a gap to those that have one. */
void pool_lose(const struct capture *capture, uint64_t object, struct fact gap);

/* These are about all pools of a capture. */

void pools_leave(struct capture *capture);

/* Whether it has been given all up to that CLOCK_MONOTONIC time. If not, it will be. */
bool pools_catch_up(struct capture *capture, uint64_t time);
