/* SPDX-License-Identifier: MIT */
/*
 * One process image that is watched. The poller fills its memory with snapshots, and the reporter,
 * on another thread, takes what they show to the capture. `lock` is held for the memory, and never
 * while waiting for the daemon.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "ctl/exact/feed.h"
#include "ctl/exact/memory.h"

struct subject {
        TAILQ_ENTRY(subject) link;
        pthread_mutex_t *lock;
        struct memory memory;
        bool ended; /* the poller is done with it */

        /* The reporter's. */
        int pidfd;
        struct feed feed;
        char *path; /* of the capture; NULL until it is connected */
        struct identity identity;
        struct anchor began;
        uint64_t watched; /* on the timeline: how far the capture knows that */
        uint64_t due;     /* CLOCK_MONOTONIC, of its next round */
};

/* The process had no JIT memory at `since`, or was not watched before. */
int subject_new(pid_t pid, int pidfd, struct anchor since, pthread_mutex_t *lock,
                struct subject **ret_subject);
void subject_free(struct subject *subject);

/* These two are called without the lock. -ESRCH: the image went before it had a capture. */
int subject_connect(struct subject *subject, enum clock_kind dump_clock, struct error *error);

/* Reports what is old enough for the runtime's own reports to be in; all if it is the `last`. */
int subject_report(struct subject *subject, bool last, struct error *error);
