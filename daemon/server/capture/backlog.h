/* SPDX-License-Identifier: MIT */
/* Facts that wait for the records before them to be read, in time order. A zeroed one is empty. */
#pragma once

#include <stddef.h>

#include "model/fact.h"
#include "server/capture/parcel.h"

struct backlog_item {
        /* An unmap; a gap or a move, for records that were dropped; or what a pool passes on. */
        struct fact fact;
        bool optional; /* not worth storing unless it meets code */

        /* Only for a pool's. */
        bool restated;         /* the load is no news to a capture that has the function */
        uint64_t author;       /* the serial of the capture that it comes from */
        struct audience owner; /* that capture's */
        struct parcel *parcel; /* a reference, for a load or a patch */
};

/* Gives it a reference to the parcel if its fact needs one. If that fails, it becomes a gap. */
void backlog_item_attach(struct backlog_item *item, struct parcel *parcel);

struct backlog {
        struct backlog_item *items; /* a heap */
        size_t n_items;
        size_t n_parcels; /* of those; they are charged, and so need no limit */
        uint32_t n_added;
};

void backlog_deinit(struct backlog *backlog);

/* Takes the reference, even if it fails with -ENOBUFS or -ENOMEM. */
int backlog_add(struct backlog *backlog, struct backlog_item item);

/* TIME_NEVER if it is empty. */
uint64_t backlog_next_time(const struct backlog *backlog);
struct backlog_item backlog_take(struct backlog *backlog);
