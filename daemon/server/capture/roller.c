/* SPDX-License-Identifier: MIT */
#include "server/capture/roller.h"

#include "base/now.h"
#include "server/capture/restore.h"
#include "server/capture/task.h"

/* The last step holds up the loop, so it is small, unless the capture outruns the copying. */
#define LAST_STEP_BYTES MIB
#define STEPS_MAX 8

/* The kernel may not have written younger history either. */
#define DURABLE_AGE (30 * NS_PER_S)

struct roller {
        struct task task;
        struct roll roll;
        uint64_t sidecar_size, dump_size; /* up to which the next step copies */
        unsigned n_steps;
        bool over; /* all that is left is to free the old files */
        int outcome;
};

static int work(struct task *task)
{
        struct roller *self = (struct roller *)task;

        if (!self->over)
                return roll_copy(&self->roll, self->sidecar_size, self->dump_size);
        roll_deinit(&self->roll);
        return 0;
}

/* Returns how much more there is to copy. */
static uint64_t aim(struct roller *self)
{
        const struct writer *writer = &self->task.capture->journal.writer;
        uint64_t before = self->sidecar_size + self->dump_size;

        self->sidecar_size = writer->sidecar_size;
        self->dump_size = writer->dump_size;
        return self->sidecar_size + self->dump_size - before;
}

static int switch_files(struct capture *capture, struct roll *roll)
{
        struct journal *journal = &capture->journal;
        struct writer *writer = &journal->writer;

        if (writer->marker_fd >= 0)
                return roll_switch(roll, writer);

        uint64_t table = journal->table.offset - roll->relocation.shift;
        uint64_t size = writer->sidecar_size + writer->dump_size;
        int r = journal_write_gaps(journal, roll->sidecar_fd, table) ?: roll_switch(roll, writer);
        if (r < 0)
                return r;

        journal->table.offset = table;
        capture->upkeep.size_at_checkpoint = excess_u64(
                capture->upkeep.size_at_checkpoint + writer->sidecar_size + writer->dump_size,
                size);
        restore_after_roll(&capture->code, &roll->relocation);
        quota_update(&journal->quota);
        return 0;
}

static int advance(struct task *task, int error)
{
        struct roller *self = (struct roller *)task;

        if (self->over)
                return self->outcome;
        /* The first step of the second half has cut the old dump down. */
        if (error == 0 && task->capture->journal.writer.marker_fd >= 0)
                task->capture->upkeep.roll_drops = 0;
        if (error == 0 && aim(self) > LAST_STEP_BYTES && ++self->n_steps < STEPS_MAX)
                return 1;

        self->outcome = error ?: work(task) ?: switch_files(task->capture, &self->roll);
        self->over = true;
        return 1;
}

static void deinit(struct task *task)
{
        roll_deinit(&((struct roller *)task)->roll);
}

int roller_start(struct capture *capture, const struct checkpoint *checkpoint)
{
        static const struct task_ops ops = { work, advance, deinit };
        struct task *task;

        int r = task_new(capture, &ops, sizeof(struct roller), &task);
        if (r != 0)
                return r;

        struct roller *self = (struct roller *)task;
        if (checkpoint)
                capture->upkeep.durable =
                        checkpoint->head.time <
                        capture_time(capture, excess_u64(now_ns(CLOCK_MONOTONIC), DURABLE_AGE),
                                     CLOCK_KIND_MONOTONIC);
        self->roll = ROLL_INIT;
        self->roll.durable = capture->upkeep.durable;
        aim(self);
        r = roll_begin(&self->roll, capture->journal.path, &capture->journal.writer, checkpoint);
        if (r < 0)
                task_free(task);
        else
                task_work(task);
        return r;
}
