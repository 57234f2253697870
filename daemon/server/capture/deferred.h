/* SPDX-License-Identifier: MIT */
/*
 * Facts that come by no stream of the capture's own: unmaps, losses, and the code of its pools.
 * They wait in its backlog until a turn reaches their time.
 */
#pragma once

#include "server/capture/capture.h"

/* Most unmaps are of data, and none is in a hurry. */
#define CAPTURE_DEFERRED_DELAY (20 * NS_PER_MS)

/* For a fact that has its place among records that may be unread. See struct backlog_item. */
void capture_defer(struct capture *capture, const struct fact *fact, bool optional);

/* The same for any item, whose reference it takes. */
void capture_defer_item(struct capture *capture, struct backlog_item item);

/* Stores the first of those. `blind`: earlier records may still be unread. */
void capture_store_deferred(struct capture *capture, bool blind);
