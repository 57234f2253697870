/* SPDX-License-Identifier: MIT */
/* The totals of a runtime's timers. A table's layout is that of the wire and of the sidecar. */
#pragma once

#include "base/buffer.h"

#define TIMERS_MAX 512
#define TIMER_SIZE_MAX 256 /* leaves room for later versions */

enum timer_role {
        TIMER_OTHER,
        TIMER_COMPILE,
        TIMER_PHASE,
        TIMER_CALLBACK,
};

struct timer {
        char name[64]; /* not yet safe text */
        uint32_t role;
        uint32_t reserved;
        uint64_t count;
        uint64_t total_ns;
        uint64_t max_ns;
        uint64_t runtime_ns;   /* of a compile timer: the part that went to callbacks */
        uint64_t total_cycles; /* 0: unknown */
};

struct timer_list {
        struct timer *timers;
        size_t count;
};

/* "other" for one of a later version, too. */
const char *timer_role_name(uint32_t role);

/* Cuts off what follows the table. Returns what is wrong with it, or NULL. */
const char *timer_table_check(struct bytes *table);

/* From each source's latest table among a sidecar's entries. Malformed ones are passed over. */
int timer_list_init(struct timer_list *list, struct bytes entries);
void timer_list_deinit(struct timer_list *list);

/* Appends the entries of those tables. */
void timers_condense(struct bytes entries, struct buffer *condensed);
