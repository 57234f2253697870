/* SPDX-License-Identifier: MIT */
#include "server/capture/upkeep.h"

#include "base/now.h"
#include "server/capture/checkpoint.h"
#include "server/capture/jitted.h"
#include "server/capture/roller.h"
#include "server/capture/task.h"
#include "store/roll.h"

#define TURN_BYTES (256 * KIB)

/* A reader of the present reads at most this, and three times what a checkpoint would take. */
#define READ_BYTES (128 * KIB)
#define ENTRY_BYTES 128 /* a guess at a function's, until a checkpoint has it */

#define CHECKPOINT_INTERVAL (100 * NS_PER_MS)
#define BUSY_INTERVAL NS_PER_MS
#define RETRY_INTERVAL NS_PER_S
#define OVERHEAD_LASTS (60 * NS_PER_S)

/* In bytes of both files. */
struct plan {
        uint64_t limit, size;
        uint64_t live;
        uint64_t past;      /* all else */
        uint64_t past_kept; /* by a roll */
        uint64_t past_max;  /* at which it is due */
        bool copy_fits;     /* a roll's second copy stays within the limit too */
};

static struct plan make_plan(const struct capture *capture)
{
        const struct writer *writer = &capture->journal.writer;
        struct plan plan = {
                .limit = quota_limit(&capture->journal.quota),
                .size = writer->sidecar_size + writer->dump_size,
                .live = capture->code.live_bytes + capture->upkeep.overhead,
        };

        /* Then live code is there twice, and a checkpoint takes up to half as much. */
        plan.copy_fits = plan.live <= plan.limit / 10 * 3;
        uint64_t spare = excess_u64(plan.limit, plan.copy_fits ? plan.live / 2 * 5 : plan.live);

        /* The last sixteenth is for what comes during the roll. */
        plan.past = excess_u64(plan.size, plan.live);
        plan.past_kept = spare / 4;
        plan.past_max = max_u64(spare / 16 * 11, quota_least_gain(&capture->journal.quota));
        return plan;
}

static bool is_checkpoint_due(struct capture *capture, const struct plan *plan)
{
        const struct writer *writer = &capture->journal.writer;
        const struct upkeep *upkeep = &capture->upkeep;
        uint64_t bytes =
                upkeep->condensed_bytes +
                excess_u64(capture->code.bytecode_bytes, upkeep->condensed_bytecode) +
                ENTRY_BYTES * excess_u64(capture->code.n_functions, upkeep->condensed_functions);

        /* The next roll needs one at which to cut. */
        if (plan->past + plan->past_kept / 8 * 7 >= plan->past_max &&
            excess_u64(plan->size, upkeep->size_at_checkpoint) >=
                    max_u64(max_u64(plan->past_kept / 2, plan->past_max / 8), bytes))
                return true;

        /* Entries with inlined calls are far larger than the guess, and it would only copy them. */
        uint64_t since = writer->sidecar_size - writer->checkpoint;
        if (since < READ_BYTES + 3 * bytes ||
            excess_u64(plan->size, capture->code.live_bytes) < since / 2)
                return false;
        /* An observer's next facts would be from before it, and send readers to an earlier one. */
        if (!writer_can_publish(writer) || capture_is_observed(capture))
                return false;

        uint64_t wait =
                excess_u64(upkeep->checkpointed + CHECKPOINT_INTERVAL, now_ns(CLOCK_MONOTONIC));
        if (wait == 0 || capture_has_ended(capture))
                return true;
        capture_schedule(capture, wait);
        return false;
}

static uint64_t size_after_roll(const struct writer *writer, const struct checkpoint *checkpoint)
{
        return writer->sidecar_size - checkpoint->start + writer->dump_size -
               checkpoint->head.dump_size + checkpoint->head.dump_bytes;
}

/* The earliest that keeps no more than the plan has room for, or one that was made for this. */
static bool choose_cut(const struct capture *capture, const struct plan *plan,
                       struct checkpoint *ret_cut)
{
        const struct writer *writer = &capture->journal.writer;
        bool found = false;

        for (struct checkpoint it = { .head.previous = writer->checkpoint };
             sidecar_read_checkpoint(writer->sidecar_fd, it.head.previous, &it) &&
             (size_after_roll(writer, &it) <= plan->live + plan->past_kept ||
              (!found && capture->upkeep.cut_made));
             found = true)
                *ret_cut = it;
        return found;
}

static int start_checkpoint(struct capture *capture)
{
        capture->upkeep.checkpointed = now_ns(CLOCK_MONOTONIC);
        return checkpoint_start(capture);
}

static int start_roll(struct capture *capture, const struct plan *plan)
{
        struct quota *quota = &capture->journal.quota;
        struct upkeep *upkeep = &capture->upkeep;
        struct checkpoint cut;

        if (plan->live > quota->disk->available)
                return -ENOSPC;
        if (!choose_cut(capture, plan, &cut)) {
                int r = start_checkpoint(capture);

                upkeep->cut_made = r == 0;
                return r;
        }

        int r = roller_start(capture, &cut);
        if (r < 0)
                return r;
        upkeep->cut_made = false;
        upkeep->roll_began = now_ns(CLOCK_MONOTONIC);
        upkeep->roll_drops =
                excess_u64(plan->size, size_after_roll(&capture->journal.writer, &cut));
        return 0;
}

/* Someone's profile may need those files, so they go only once history has given way to them. */
static bool is_crowded_by_perf(const struct capture *capture, const struct plan *plan)
{
        const struct quota *quota = &capture->journal.quota;

        return quota->item->jitted > plan->past &&
               disk_room(quota->disk, quota->item->account) < plan->size;
}

static int start_task(struct capture *capture, const struct plan *plan)
{
        if (capture->journal.writer.marker_fd >= 0)
                return roller_start(capture, NULL);
        if (is_crowded_by_perf(capture, plan))
                return jitted_start_removal(capture);
        if (plan->past >= plan->past_max || capture->upkeep.cut_made)
                return start_roll(capture, plan);
        return is_checkpoint_due(capture, plan) && quota_check(&capture->journal.quota,
                                                               capture->upkeep.condensed_bytes) == 0
                       ? start_checkpoint(capture)
                       : 0;
}

static void note_failure(struct capture *capture, int error)
{
        struct upkeep *upkeep = &capture->upkeep;

        upkeep->cut_made = false;
        if (error == -EAGAIN)
                return;
        if (error != upkeep->error)
                capture_warn(capture, "cannot drop or condense the old history of %s: %s",
                             capture->identity.id, strerror(-error));
        upkeep->error = error;
        upkeep->retry = now_ns(CLOCK_MONOTONIC) + RETRY_INTERVAL;
}

static void advance_task(struct capture *capture)
{
        struct task *task = capture->upkeep.task;

        int r = task->ops->advance(task, task->error);
        if (r > 0) {
                task_work(task);
                return;
        }
        task_free(task);
        if (r < 0)
                note_failure(capture, r);
        else
                capture->upkeep.error = 0;
        if (r < 0 || capture->journal.writer.marker_fd < 0)
                capture->upkeep.roll_began = 0;
}

/* What the files of a roll take besides the capture's, at most. */
static uint64_t size_of_copy(const struct capture *capture, const struct plan *plan)
{
        const struct upkeep *upkeep = &capture->upkeep;

        if (capture->journal.writer.marker_fd >= 0)
                return capture->journal.writer.dump_size + upkeep->roll_drops;
        return upkeep->roll_began > 0 ? excess_u64(plan->size, upkeep->roll_drops) : 0;
}

static uint64_t turn_bytes(const struct capture *capture, const struct plan *plan, bool busy)
{
        uint64_t room = excess_u64(plan->limit, plan->size);

        if (!busy)
                return plan->past < plan->past_max ? plan->past_max - plan->past : TURN_BYTES;
        if (capture_has_ended(capture))
                return 0;
        if (!plan->copy_fits)
                return room;
        /* It is written twice. */
        return excess_u64(room,
                          capture->journal.quota.copy ?: plan->live / 2 * 3 + plan->past_kept) /
               2;
}

void upkeep_tend(struct capture *capture)
{
        struct quota *quota = &capture->journal.quota;
        struct upkeep *upkeep = &capture->upkeep;
        uint64_t now = now_ns(CLOCK_MONOTONIC);

        if (upkeep->task && !upkeep->task->working)
                advance_task(capture);

        /* Only a checkpoint can tell that children and regions take less by now. */
        if (quota_is_stopped(quota) && now - upkeep->checkpointed > OVERHEAD_LASTS)
                upkeep->overhead = 0;

        struct plan plan = make_plan(capture);
        bool may_start = now >= upkeep->retry && !capture->end.recorded;
        int r = upkeep->task || !may_start ? 0 : start_task(capture, &plan);
        if (r == -EDQUOT)
                capture_schedule(capture, BUSY_INTERVAL);
        else if (r < 0)
                note_failure(capture, r);

        quota->past = plan.past;
        quota->can_roll = now >= upkeep->retry && !capture->end.recorded;
        quota_set_copy(quota, size_of_copy(capture, &plan));
        quota->turn_bytes =
                min_u64(TURN_BYTES, turn_bytes(capture, &plan, upkeep->task || r == -EDQUOT));
}

void upkeep_stop(struct capture *capture)
{
        if (capture->upkeep.task)
                task_free(capture->upkeep.task);

        int r = roll_settle(capture->journal.path, &capture->journal.writer);
        if (r < 0)
                note_failure(capture, r);
}
