/* SPDX-License-Identifier: MIT */
/* The tracker's state, for its own files alone. */
#pragma once

#include "server/tracker-queue.h"
#include "server/tracker.h"

#define N_BUCKETS 1024

/* An image that the kernel holds, or a candidate for that. */
struct tracked {
        struct queue_entry entry; /* first, for tracked_of() */
        struct tracker_image image;
        bool candidate;     /* ran before the daemon, and is not known to have JIT memory */
        bool confirmed;     /* the recovery under way found its watch */
        uint32_t n_dropped; /* as of the last recovery */
        uint64_t changed;   /* the first hint that no snapshot has answered, or 0 */
        uint64_t changed_during_job;
        struct unmap_hint *doubtful;
        size_t n_doubtful;
        LIST_ENTRY(tracked) link;
};

struct tracker {
        struct queue queue; /* first, for on_listed() */
        struct tracker_handlers handlers;
        void *userdata;

        struct tracker_bpf *bpf;
        struct ring_buffer *ring;
        size_t budget;
        LIST_HEAD(, tracked) processes[N_BUCKETS];

        sd_event_source *ring_source;
        sd_event_source *work_source;
        sd_event_source *timer_source;
        uint64_t deaf_until; /* while `ring_source` is off, else 0 */

        uint64_t n_recovered;
        uint64_t next_recovery;

        uint64_t last_ticket;
        uint64_t served_ticket;
        uint64_t sync_ticket; /* the last that the sync under way covers */
        uint64_t sync_time;   /* when that began, or 0 */
};

struct tracked *tracked_of(struct queue_entry *entry);
struct tracked *tracked_find(struct tracker *tracker, pid_t pid);
struct tracked *tracked_new(struct tracker *tracker, pid_t pid, const struct tracker_image *image);
void tracked_free(struct tracker *tracker, struct tracked *process);
void tracked_end(struct tracker *tracker, struct tracked *process, bool by_exec, uint64_t time);
void tracked_supersede(struct tracker *tracker, struct tracked *process,
                       const struct tracker_image *next, uint64_t time);
void tracked_take_event(struct tracker *tracker, const struct tracker_event *event);
