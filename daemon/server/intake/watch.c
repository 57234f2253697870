/* SPDX-License-Identifier: MIT */
#include "server/intake/watch.h"

#include "server/capture/credentials.h"
#include "server/capture/deferred.h"
#include "server/capture/inherit.h"
#include "server/capture/sharing.h"
#include "server/capture/stream.h"

static struct capture *create(struct captures *captures, struct process *process, bool private,
                              enum clock_kind timeline, uint64_t time)
{
        uint64_t begin = timekeeper_convert(captures->journals.timekeeper, time,
                                            CLOCK_KIND_MONOTONIC, timeline);
        struct capture *capture;

        int r = capture_create(captures, process, private, timeline, begin, &capture);
        if (r == -EDQUOT)
                loop_warn(captures->loop,
                          "pid %d is not captured: uid %u has reached a limit on live captures "
                          "or disk use",
                          process->pid, process->credentials.uid);
        return r < 0 ? NULL : capture;
}

static bool inspect(struct captures *captures, struct process *process, pid_t pid, uint64_t time)
{
        if (process_init(process, pid) < 0)
                return false;
        if (!process_began_after(process,
                                 time + (uint64_t)captures->journals.timekeeper->monotonic_offset))
                return true;
        process_deinit(process);
        return false;
}

static void on_forked(void *userdata, pid_t parent_pid, pid_t pid, uint64_t time)
{
        struct captures *captures = userdata;
        const struct capture *parent = capture_find_live(captures, parent_pid);
        CLEANUP(process_deinit) struct process process = { .pidfd = -1 };

        if (!parent || capture_find_live(captures, pid))
                return;

        /* One that is gone already ran the parent's code all the same. Its exit is on its way. */
        if (!inspect(captures, &process, pid, time))
                process_init_gone(&process, pid, &parent->process.credentials);

        struct capture *child = create(captures, &process, parent->identity.private,
                                       parent->identity.timeline, time);
        if (!child)
                return;
        /* A proxy watches no child, so nothing would end its names there. */
        inherit_from_fork(child, parent, !streams_have_proxy(parent));
        sharing_inherit(child, parent, true);
        regions_note_tracked(&child->regions);
        capture_schedule(child, 0);
}

static void on_ended(void *userdata, pid_t pid, bool by_exec, uint64_t time)
{
        struct capture *capture = capture_find_live(userdata, pid);

        if (capture)
                capture_end(capture, by_exec ? END_EXEC : END_EXIT,
                            capture_time(capture, time, CLOCK_KIND_MONOTONIC));
}

static void on_unmapped(void *userdata, pid_t pid, const struct unmap *unmap)
{
        struct capture *capture = capture_find_live(userdata, pid);
        struct fact fact = unmap->fact;
        uint64_t start = fact.address, end = start + fact.size;

        /* The same part of the same shared file has the same bytes. */
        if (!capture || regions_have_backing(&capture->regions, start, end, unmap->backing))
                return;

        fact.time = capture_time(capture, fact.time, CLOCK_KIND_MONOTONIC);
        fact.until = capture_time(capture, fact.until, CLOCK_KIND_MONOTONIC);
        capture_defer(capture, &fact,
                      !unmap->unlisted && !regions_may_have(&capture->regions, start, end));
        sharing_cut(capture, &fact);
        if (fact.type == FACT_UNMAP)
                regions_cut(&capture->regions, fact.time, start, end);
}

static bool may_be_jit_memory(void *userdata, pid_t pid, uint64_t start, uint64_t end)
{
        const struct capture *capture = capture_find_live(userdata, pid);

        return !capture || regions_may_have(&capture->regions, start, end);
}

struct review {
        struct capture *capture;
        uint64_t time; /* of the snapshot */
};

static void on_gone(void *userdata, uint64_t start, uint64_t end)
{
        const struct review *review = userdata;
        uint64_t since = review->capture->regions.unwatched;
        struct fact gap = fact_gap(start, end - start, since + 1, review->time);

        if (since > 0)
                capture_defer(review->capture, &gap, false);
        capture_defer(
                review->capture,
                &(struct fact){ review->time, start, .size = end - start, .type = FACT_UNMAP },
                false);
}

static void on_mapped(void *userdata, pid_t pid, const struct snapshot *snapshot)
{
        struct captures *captures = userdata;
        struct capture *capture = capture_find_live(captures, pid);
        CLEANUP(process_deinit) struct process process = { .pidfd = -1 };

        /* Where a process's code lies is as much its secret as the code. */
        if (capture) {
                credentials_check(capture);
                capture = capture_find_live(captures, pid);
        }
        if (!capture && mappings_have_jit_memory(snapshot->mappings, snapshot->n_mappings) &&
            inspect(captures, &process, pid, snapshot->began))
                capture = create(captures, &process, false, captures->journals.timekeeper->timeline,
                                 snapshot->changed);
        if (!capture)
                return;

        regions_note_tracked(&capture->regions);
        regions_apply_snapshot(&capture->regions, snapshot,
                               capture_time(capture, snapshot->changed, CLOCK_KIND_MONOTONIC),
                               on_gone,
                               &(struct review){ capture, capture_time(capture, snapshot->began,
                                                                       CLOCK_KIND_MONOTONIC) });
        sharing_apply_snapshot(capture, snapshot);
        if (capture->journal.writer.notes.size > 0)
                capture_schedule(capture, 0);
}

struct tracker_observer watch_observer(struct captures *captures)
{
        return (struct tracker_observer){ on_forked,         on_ended,  on_unmapped,
                                          may_be_jit_memory, on_mapped, captures };
}
