/* SPDX-License-Identifier: MIT */
/*
 * Work that may block, kept off the event loop. Each job gets a thread of its own, so one that a
 * client holds up delays no other; callers bound how many they start.
 */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

struct jobs;

/* Embed it in the job's data. */
struct job {
        void (*run)(struct job *job);  /* on its own thread, with all signals blocked */
        void (*done)(struct job *job); /* then on the loop's; it may free the job */

        struct jobs *jobs;
        TAILQ_ENTRY(job) link;
};

int jobs_new(sd_event *event, struct jobs **ret_jobs);

/*
 * Waits a second at most for the jobs that run, and calls their `done`. One that is stuck for
 * longer is abandoned, so this is for the end of the process, before freeing what jobs use.
 */
void jobs_free(struct jobs *jobs);

/* Cannot fail: if no thread is to be had, the job waits for one. */
void jobs_start(struct jobs *jobs, struct job *job);
