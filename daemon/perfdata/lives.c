/* SPDX-License-Identifier: MIT */
/* How forks and execs divide a pid's time, and which code a forked child begins with. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "perfdata/injection.h"

/* BPF dates a fork a moment after perf does, so an error in the clocks may swap the two. */
#define FORK_SLACK (100 * NS_PER_US)

struct image task_image_around(const struct task *task, uint64_t time, uint64_t slack)
{
        struct image image = { .from = 1, .until = TIME_NEVER };

        for (size_t i = 0; i < task->n_births && image.until == TIME_NEVER; i++) {
                const struct birth *birth = &task->births[i];

                if (birth->time <= time + (birth->parent ? FORK_SLACK : 0) + slack)
                        image.from = birth->time + 1;
                else
                        image.until = birth->time;
        }
        return image;
}

/* Until a capture of its own takes the parent's code in, a child has that code as it was. */
static int inherit(const struct birth *birth)
{
        struct task *task = birth->task;
        struct image life = task_image_around(task, birth->time, 0);

        for (size_t i = 0; i < task->n_images; i++) {
                const struct image *own = &task->images[i];
                const struct index *index = &own->source->index;

                if (own->frozen || own->from != life.from || !own->source->history->parent[0])
                        continue;
                for (size_t j = 0; j < index->n_slots; j++)
                        life.until = min_u64(life.until, index->slots[j].begin);
        }

        for (size_t i = 0; i < birth->parent->n_images && life.from < life.until; i++) {
                const struct image *theirs = &birth->parent->images[i];

                if (birth->time < theirs->from || birth->time >= theirs->until)
                        continue;
                life.source = theirs->source;
                life.frozen = theirs->frozen ?: birth->time;
                if (ARRAY_APPEND(task->images, task->n_images, life) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int lives_inherit(struct injection *injection)
{
        CLEANUP(freep) struct birth *forks = NULL;
        size_t n_forks = 0;
        int r = 0;

        for (size_t i = 0; i < injection->n_tasks; i++) {
                const struct task *task = injection->tasks[i];

                for (size_t j = 0; r == 0 && j < task->n_births; j++)
                        if (task->births[j].parent && task->births[j].parent != task)
                                r = ARRAY_APPEND(forks, n_forks, task->births[j]);
        }
        if (!forks)
                return r;

        qsort(forks, n_forks, sizeof(*forks), births_compare);
        for (size_t i = 0; r == 0 && i < n_forks; i++)
                r = inherit(&forks[i]);
        return r;
}
