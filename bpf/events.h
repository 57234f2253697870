/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sending events to the daemon, and remembering the unmaps that could not be sent. */
#pragma once

#include "kernel.h"
#include "tracker-abi.h"

/* The rest of the ring is kept for forks, execs, exits and losses, which no snapshot can tell. */
#define HINT_SPACE (TRACKER_RING_SIZE / 4 * 3)

/* A loss that is further than this from all others gets an entry of its own, while one is free. */
#define LOSS_REACH (1 << 20)

/* With more in the ring, a hint wakes even a daemon that is coming back anyway. */
#define QUIET_SPACE (TRACKER_RING_SIZE / 8)

/* A short process must not wait for its first snapshots. Later ones follow a rest in any case. */
#define URGENT_CHANGES 4

__u64 n_dropped;
__u64 daemon_polls; /* it will read the ring soon without being woken */

struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, TRACKER_RING_SIZE);
} events SEC(".maps");

/* A wake-up costs the process an interrupt, and the daemon far more than the event does. */
static __always_inline bool output(struct tracker_watch *watch, struct tracker_event *event,
                                   bool can_wait)
{
        struct tracker_event *slot = bpf_ringbuf_reserve(&events, sizeof(*slot), 0);

        if (!slot)
                return false;
        event->image = watch->image;
        *slot = *event;

        /* The daemon clears the flag and then looks at the ring; we do the reverse. */
        __u64 flags = 0;
        if (__sync_fetch_and_or(&daemon_polls, 0))
                flags = can_wait ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP;
        bpf_ringbuf_submit(slot, flags);
        return true;
}

static __always_inline void count_drop(struct tracker_watch *watch)
{
        /* In this order: the total makes the daemon look at the watches. */
        __sync_fetch_and_add(&watch->n_dropped, 1);
        __sync_fetch_and_add(&n_dropped, 1);
}

static __always_inline void send(struct tracker_watch *watch, struct tracker_event *event)
{
        event->time = bpf_ktime_get_ns();
        if (!output(watch, event, false))
                count_drop(watch);
}

/* The mmap lock keeps two of these apart. send_losses() may run beside one. */
static __always_inline void note_loss(struct tracker_watch *watch,
                                      const struct tracker_event *event)
{
        struct tracker_loss *loss = watch->losses;
        __u64 least = -1;

#pragma unroll
        for (int i = 0; i < TRACKER_LOSSES_MAX; i++) {
                struct tracker_loss *other = &watch->losses[i];
                __u64 distance = other->last == 0            ? LOSS_REACH
                                 : other->start > event->end ? other->start - event->end
                                 : event->start > other->end ? event->start - other->end
                                                             : 0;
                if (distance < least) {
                        least = distance;
                        loss = other;
                }
        }

        bool fresh = __sync_lock_test_and_set(&loss->last, 0) == 0;
        if (fresh || event->start < loss->start)
                loss->start = event->start;
        if (fresh || event->end > loss->end)
                loss->end = event->end;
        if (fresh)
                loss->first = event->time;
        __sync_lock_test_and_set(&loss->last, event->time);
}

/* Being global, it is verified once for all callers. */
__noinline int send_hint(struct tracker_watch *watch, struct tracker_event *event)
{
        if (!watch || !event)
                return 0;

        __u64 used = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
        bool urgent = event->type == TRACKER_CHANGED && watch->n_changes++ < URGENT_CHANGES;

        event->time = event->since = bpf_ktime_get_ns();
        if (used <= HINT_SPACE && output(watch, event, used <= QUIET_SPACE && !urgent))
                return 0;
        if (event->type == TRACKER_UNMAPPED || event->type == TRACKER_MAYBE_UNMAPPED)
                note_loss(watch, event);
        count_drop(watch);
        return 0;
}

static __always_inline void send_losses(struct tracker_watch *watch, __u32 pid)
{
        struct tracker_event event = { .pid = pid, .type = TRACKER_MAYBE_UNMAPPED };

#pragma unroll
        for (int i = 0; i < TRACKER_LOSSES_MAX; i++) {
                struct tracker_loss *loss = &watch->losses[i];

                event.time = __sync_fetch_and_or(&loss->last, 0);
                event.start = loss->start;
                event.end = loss->end;
                event.since = loss->first;
                if (event.time != 0 && output(watch, &event, false))
                        __sync_val_compare_and_swap(&loss->last, event.time, 0);
                else if (event.time != 0)
                        count_drop(watch);
        }
}
