/* SPDX-License-Identifier: MIT */
/* Facts that wait for the records before them to be read, in time order. A zeroed one is empty. */
#pragma once

#include <stddef.h>

#include "model/fact.h"

struct backlog_item {
        struct fact fact; /* an unmap; or a gap or a move, for records that were dropped */
        bool optional;    /* not worth storing unless it meets code */
};

struct backlog {
        struct backlog_item *items; /* a heap */
        size_t n_items;
        uint32_t n_added;
};

void backlog_deinit(struct backlog *backlog);

/* Fails with -ENOBUFS or -ENOMEM. */
int backlog_add(struct backlog *backlog, struct backlog_item item);

/* TIME_NEVER if it is empty. */
uint64_t backlog_next_time(const struct backlog *backlog);
struct backlog_item backlog_take(struct backlog *backlog);
