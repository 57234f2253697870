/* SPDX-License-Identifier: MIT */
/*
 * Decides when each process is listed, and runs the jobs: one at a time for a process, the first at
 * once, and later ones after a rest in proportion to their cost. Times are the tracker's.
 */
#pragma once

#include "server/loop/job.h"
#include "server/tracker/listing.h"

#define QUEUE_NEVER UINT64_MAX

/* Embed it in the process's record, zeroed but for the pid. */
struct queue_entry {
        pid_t pid;
        uint64_t wanted;     /* since when another listing is needed, or 0 */
        uint64_t rest_until; /* a sync cuts this short, unless the last listing failed */
        bool urgent;         /* so does this, for the next listing */
        unsigned n_failures;
        unsigned n_rests; /* counted only as far as they grow */
        struct queue_job *job;
        TAILQ_ENTRY(queue_entry) link;
};

struct queue_job {
        int result; /* of map_listing_read() */
        struct map_listing listing;
        uint64_t began;
        uint64_t ended;
        struct queue_entry *entry; /* NULL once that has been cancelled */

        struct job job;
        struct queue *queue;
        struct kernel_iterators iterators;
        int64_t clock_offset;
        pid_t pid;
        uint64_t wanted;
        uint64_t started;
        uint64_t cost;
        TAILQ_ENTRY(queue_job) link;
};

struct queue {
        struct jobs *jobs;
        struct kernel_iterators iterators;
        /* Afterwards a failed listing is tried again, if its entry is still there. */
        void (*listed)(struct queue *queue, const struct queue_job *job);

        int64_t clock_offset;
        TAILQ_HEAD(, queue_entry) waiting;
        TAILQ_HEAD(, queue_job) running;
};

void queue_init(struct queue *queue, struct jobs *jobs, struct kernel_iterators iterators,
                void (*listed)(struct queue *queue, const struct queue_job *job));

/* CLOCK_MONOTONIC as BPF reads it, whatever the daemon's time namespace. */
uint64_t queue_now(const struct queue *queue);

/* Asks for a listing that shows what happened at `time`. */
void queue_request(struct queue *queue, struct queue_entry *entry, uint64_t time);
void queue_cancel(struct queue *queue, struct queue_entry *entry);

/* Starts what is due, or was requested by `hurry_until`. Returns when to call again. */
uint64_t queue_run(struct queue *queue, uint64_t hurry_until);

/* Whether a request made by `time` is unanswered. Ignores jobs begun before `stuck_before`. */
bool queue_owes(const struct queue *queue, uint64_t time, uint64_t stuck_before);
