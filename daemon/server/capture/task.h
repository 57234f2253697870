/* SPDX-License-Identifier: MIT */
/* Work on a capture's files in steps, which alternate between another thread and the loop. */
#pragma once

#include <semaphore.h>

#include "server/capture/capture.h"

struct task;

struct task_ops {
        int (*work)(struct task *task); /* on its own thread; it must not touch the capture */

        /* Between two commits. Returns 1 for more work, and 0 when all is done. */
        int (*advance)(struct task *task, int error);
        void (*deinit)(struct task *task);
};

/* Embed it first. */
struct task {
        struct job job;
        const struct task_ops *ops;
        struct capture *capture; /* NULL if it went before the job came back */
        struct charge charge;
        bool working;
        sem_t worked;
        int error;
};

/* Makes a zeroed task of this size the capture's. -EDQUOT: its user has enough under way. */
int task_new(struct capture *capture, const struct task_ops *ops, size_t size,
             struct task **ret_task);

/* The capture gets a turn once the work is done. */
void task_work(struct task *task);

/* Waits for work that is under way, which only the daemon's end has to. */
void task_free(struct task *task);
