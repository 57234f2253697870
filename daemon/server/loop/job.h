/* SPDX-License-Identifier: MIT */
/*
 * Work that may block, kept off the event loop. Each job gets a thread of its own, so one that a
 * client holds up delays no other; callers bound how many they start.
 */
#pragma once

#include <stdbool.h>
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
 * For the end of the process. Waits a second at most for the jobs that run, and calls their `done`.
 * Returns false if one is still stuck: then what jobs use must not be freed.
 */
bool jobs_free(struct jobs *jobs);

/* Cannot fail: if no thread is to be had, the job waits for one. */
void jobs_start(struct jobs *jobs, struct job *job);
