/* SPDX-License-Identifier: MIT */
#include "server/capture/task.h"

/* Each takes a thread, and memory in proportion to the live code. */
#define TASKS_PER_USER 4
#define WAIT_MAX_S 30

static void run(struct job *job)
{
        struct task *task = (struct task *)job;

        task->error = task->ops->work(task);
        sem_post(&task->worked);
}

static void done(struct job *job)
{
        struct task *task = (struct task *)job;

        task->working = false;
        if (task->capture)
                capture_schedule(task->capture, 0);
        else
                task_free(task);
}

int task_new(struct capture *capture, const struct task_ops *ops, size_t size,
             struct task **ret_task)
{
        CLEANUP(freep) struct task *task = calloc(1, size);

        int r = task ? charge_init(&task->charge, &capture->captures->loop->users,
                                   capture->identity.uid, RESOURCE_TASKS, 1, TASKS_PER_USER)
                     : -ENOMEM;
        if (r != 0)
                return r;

        task->job = (struct job){ .run = run, .done = done };
        task->ops = ops;
        task->capture = capture;
        *ret_task = capture->upkeep.task = STEAL(task);
        return 0;
}

void task_work(struct task *task)
{
        task->working = true;
        sem_init(&task->worked, false, 0);
        jobs_start(task->capture->captures->loop->jobs, &task->job);
}

void task_free(struct task *task)
{
        if (task->capture)
                STEAL(task->capture)->upkeep.task = NULL;
        if (task->working) {
                sem_timedwait(&task->worked,
                              &(struct timespec){ .tv_sec = time(NULL) + WAIT_MAX_S });
                return;
        }
        task->ops->deinit(task);
        charge_deinit(&task->charge);
        free(task);
}
