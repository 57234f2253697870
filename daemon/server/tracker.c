/* SPDX-License-Identifier: MIT */
#include "server/tracker.h"

#include <bpf/libbpf.h>
#include <stddef.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "server/tracker-state.h"

#define EVENTS_PER_TURN 1024
#define EVENTS_PER_RING (TRACKER_RING_SIZE / sizeof(struct tracker_event))

#define COALESCE_TIME (2 * NS_PER_MS)
#define RECOVERY_INTERVAL (100 * NS_PER_MS)
#define SYNC_PATIENCE (2 * NS_PER_S)
#define TIMER_ACCURACY_US 500

static void schedule_work(struct tracker *tracker)
{
        sd_event_source_set_enabled(tracker->work_source, SD_EVENT_ONESHOT);
}

static int on_event(void *userdata, void *data, size_t size)
{
        struct tracker *tracker = userdata;

        tracked_take_event(tracker, data);

        /* libbpf consumes this event, and then stops. */
        return --tracker->budget > 0 ? 0 : -EAGAIN;
}

/* Returns whether the ring was emptied. */
static bool consume(struct tracker *tracker, size_t budget)
{
        tracker->budget = budget;
        ring_buffer__consume(tracker->ring);
        if (tracker->budget < budget)
                schedule_work(tracker);
        return tracker->budget > 0;
}

void tracker_drain(struct tracker *tracker)
{
        consume(tracker, EVENTS_PER_RING);
}

static int on_ring(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        struct tracker *tracker = userdata;

        /* Let a storm's next events gather, instead of waking for each. */
        if (consume(tracker, EVENTS_PER_TURN)) {
                tracker->deaf_until = queue_now(&tracker->queue) + COALESCE_TIME;
                sd_event_source_set_enabled(source, SD_EVENT_OFF);
                schedule_work(tracker);
        }
        return 0;
}

static void hand_over(struct tracker *tracker, struct tracked *process, const struct queue_job *job)
{
        size_t n_kept = 0, n_doubtful = 0;

        for (size_t i = 0; i < process->n_doubtful; i++) {
                struct unmap_hint *hint = &process->doubtful[i];

                if (hint->time > job->ended)
                        break;
                if (hint->end == 0)
                        hint->end = map_listing_extent_end(&job->listing, hint->start);
                n_doubtful++;
        }

        struct snapshot snapshot = {
                .began = job->began,
                .ended = job->ended,
                .changed = min_u64(process->changed ?: job->began, job->began),
                .mappings = job->listing.mappings,
                .n_mappings = job->listing.n_mappings,
                .doubtful = process->doubtful,
                .n_doubtful = n_doubtful,
        };
        tracker->handlers.mapped(tracker->userdata, job->pid, &snapshot);

        /* What happened during the listing may show only in the next. */
        for (size_t i = 0; i < process->n_doubtful; i++)
                if (process->doubtful[i].time >= job->began)
                        process->doubtful[n_kept++] = process->doubtful[i];
        process->n_doubtful = n_kept;
        if (n_kept == 0)
                free(STEAL(process->doubtful));
        process->changed = process->changed_during_job;
        process->changed_during_job = 0;
}

/* For an image that is held, though no event may have said so. */
static void adopt(struct tracker *tracker, pid_t pid, const struct tracker_watch *watch,
                  uint64_t time)
{
        struct tracked *process = tracked_new(tracker, pid, &watch->image);

        if (!process)
                return;

        process->n_dropped = watch->n_dropped;
        process->confirmed = true;
        queue_request(&tracker->queue, &process->entry, time);
}

static void judge_candidate(struct tracker *tracker, struct tracked *process,
                            const struct queue_job *job)
{
        if (job->result < 0 && job->result != -ESRCH)
                return;

        if (job->result == 0 &&
            mappings_have_jit_memory(job->listing.mappings, job->listing.n_mappings) &&
            tracker_hold(tracker, job->pid) == 0) {
                process->candidate = false;
                process->image = job->listing.image;
                hand_over(tracker, process, job);
        } else {
                tracked_free(tracker, process);
        }
}

static void on_listed(struct queue *queue, const struct queue_job *job)
{
        struct tracker *tracker = (struct tracker *)queue;
        struct tracker_watch watch;

        /* If the watch shows that the image has ended, its event is in the ring or was dropped. */
        int found = kernel_find_watch(tracker->bpf, job->pid, &watch);

        tracker_drain(tracker);
        schedule_work(tracker);
        if (!job->entry)
                return;

        struct tracked *process = tracked_of(job->entry);

        if (process->candidate) {
                judge_candidate(tracker, process, job);
        } else if (found == -ENOENT) {
                tracked_end(tracker, process, false, queue_now(queue));
        } else if (found == 0 && image_compare(&process->image, &watch.image) < 0) {
                tracked_supersede(tracker, process, &watch.image, queue_now(queue));
                if (watch.interest == TRACKER_HOLD)
                        adopt(tracker, job->pid, &watch, job->wanted);
        } else if (job->result == 0 && image_compare(&process->image, &job->listing.image) == 0) {
                hand_over(tracker, process, job);
        } else {
                process->changed_during_job = 0; /* `changed` still stands, and is no later */
        }
}

static void recover_watch(void *userdata, pid_t pid, const struct tracker_watch *watch)
{
        struct tracker *tracker = userdata;
        struct tracked *process = tracked_find(tracker, pid);

        if (watch->interest != TRACKER_HOLD)
                return;

        if (process && process->candidate)
                return;

        if (process) {
                process->confirmed = image_compare(&process->image, &watch->image) == 0 &&
                                     process->n_dropped == watch->n_dropped;
                process->n_dropped = watch->n_dropped;
        } else if (watch->n_dropped > 0) {
                adopt(tracker, pid, watch, queue_now(&tracker->queue));
        }
}

/* Asks for a listing of each process that lost an event. on_listed() draws the conclusions. */
static void recover(struct tracker *tracker, uint64_t now)
{
        uint64_t n_dropped = tracker_events_dropped(tracker);
        struct tracked *process;

        tracker->next_recovery = now + RECOVERY_INTERVAL;
        tracker_drain(tracker);
        if (kernel_visit_watches(tracker->bpf, recover_watch, tracker) == 0)
                tracker->n_recovered = n_dropped;

        for (size_t i = 0; i < N_BUCKETS; i++)
                LIST_FOREACH(process, &tracker->processes[i], link) {
                        if (!process->confirmed)
                                queue_request(&tracker->queue, &process->entry, now);
                        process->confirmed = false;
                }
}

static bool needs_recovery(const struct tracker *tracker)
{
        return tracker->n_recovered != tracker_events_dropped(tracker);
}

static void begin_sync(struct tracker *tracker, uint64_t now)
{
        tracker->sync_ticket = tracker->last_ticket;
        tracker_drain(tracker);
        if (needs_recovery(tracker))
                recover(tracker, now);
        tracker->sync_time = queue_now(&tracker->queue);
}

static void try_to_end_sync(struct tracker *tracker, uint64_t now)
{
        if (now < tracker->sync_time + SYNC_PATIENCE &&
            queue_owes(&tracker->queue, tracker->sync_time, now - min_u64(now, SYNC_PATIENCE)))
                return;

        tracker->sync_time = 0;
        while (tracker->served_ticket < tracker->sync_ticket)
                tracker->handlers.synced(tracker->userdata, ++tracker->served_ticket);
        if (tracker->served_ticket < tracker->last_ticket)
                schedule_work(tracker);
}

static void set_timer(struct tracker *tracker, uint64_t due)
{
        if (tracker->deaf_until)
                due = min_u64(due, tracker->deaf_until);
        if (tracker->sync_time)
                due = min_u64(due, tracker->sync_time + SYNC_PATIENCE);
        if (needs_recovery(tracker))
                due = min_u64(due, tracker->next_recovery);

        if (due != QUEUE_NEVER)
                sd_event_source_set_time(tracker->timer_source,
                                         (due + (uint64_t)tracker->queue.clock_offset) / NS_PER_US +
                                                 1);
        sd_event_source_set_enabled(tracker->timer_source,
                                    due == QUEUE_NEVER ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

/* Jobs start only here, so none does once the loop has ended. */
static int on_work(sd_event_source *source, void *userdata)
{
        struct tracker *tracker = userdata;
        uint64_t now = queue_now(&tracker->queue);

        if (tracker->deaf_until && tracker->deaf_until <= now) {
                tracker->deaf_until = 0;
                sd_event_source_set_enabled(tracker->ring_source, SD_EVENT_ON);
        }
        if (!tracker->sync_time && tracker->served_ticket < tracker->last_ticket)
                begin_sync(tracker, now);
        if (needs_recovery(tracker) && tracker->next_recovery <= now)
                recover(tracker, now);
        if (tracker->sync_time)
                try_to_end_sync(tracker, now);

        set_timer(tracker, queue_run(&tracker->queue, tracker->sync_time));
        return 0;
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
        return on_work(source, userdata);
}

uint64_t tracker_sync(struct tracker *tracker)
{
        schedule_work(tracker);
        return ++tracker->last_ticket;
}

int tracker_follow(struct tracker *tracker, pid_t pid)
{
        return kernel_watch(tracker->bpf, pid, false);
}

int tracker_hold(struct tracker *tracker, pid_t pid)
{
        return kernel_watch(tracker->bpf, pid, true);
}

uint64_t tracker_events_dropped(const struct tracker *tracker)
{
        return kernel_events_dropped(tracker->bpf);
}

static void add_candidate(void *userdata, const struct tracker_thread *thread)
{
        struct tracker *tracker = userdata;

        if (thread->in_vfork || tracked_find(tracker, (pid_t)thread->pid))
                return;

        struct tracked *process = tracked_new(tracker, (pid_t)thread->pid, &thread->image);
        if (!process)
                return;

        process->candidate = true;
        queue_request(&tracker->queue, &process->entry, queue_now(&tracker->queue));
}

static int tracker_start(struct tracker *tracker, enum track_mode mode, sd_event *event)
{
        int fd = kernel_events_fd(tracker->bpf);

        tracker->ring = ring_buffer__new(fd, on_event, tracker, NULL);
        if (!tracker->ring)
                return negative_errno();

        int r = sd_event_add_io(event, &tracker->ring_source, fd, EPOLLIN, on_ring, tracker);
        if (r < 0)
                return r;
        r = sd_event_add_defer(event, &tracker->work_source, on_work, tracker);
        if (r < 0)
                return r;
        r = sd_event_add_time(event, &tracker->timer_source, CLOCK_MONOTONIC, UINT64_MAX,
                              TIMER_ACCURACY_US, on_timer, tracker);
        if (r < 0)
                return r;

        return mode == TRACK_HOST ? kernel_visit_threads(tracker->bpf, add_candidate, tracker) : 0;
}

void tracker_free(struct tracker *tracker)
{
        if (!tracker)
                return;

        for (size_t i = 0; i < N_BUCKETS; i++)
                for (struct tracked *process = LIST_FIRST(&tracker->processes[i]), *next; process;
                     process = next) {
                        next = LIST_NEXT(process, link);
                        tracked_free(tracker, process);
                }
        sd_event_source_disable_unref(tracker->ring_source);
        sd_event_source_disable_unref(tracker->work_source);
        sd_event_source_disable_unref(tracker->timer_source);
        ring_buffer__free(tracker->ring);
        kernel_unload(tracker->bpf);
        free(tracker);
}

DEFINE_CLEANUP(struct tracker *, tracker_free)

static int explain_shortage(int error, char *reason, size_t size)
{
        snprintf(reason, size,
                 "Cannot start the tracker (%s): raise jitdumpd's limits on memory and open files.",
                 strerror(-error));
        return error;
}

int tracker_new(enum track_mode mode, sd_event *event, struct jobs *jobs,
                const struct tracker_handlers *handlers, void *userdata, char *reason,
                size_t reason_size, struct tracker **ret_tracker)
{
        CLEANUP(tracker_freep) struct tracker *tracker = calloc(1, sizeof(*tracker));
        if (!tracker)
                return explain_shortage(-ENOMEM, reason, reason_size);

        int r = kernel_load(mode == TRACK_HOST, reason, reason_size, &tracker->bpf);
        if (r < 0)
                return r;

        tracker->handlers = *handlers;
        tracker->userdata = userdata;
        queue_init(&tracker->queue, jobs, kernel_iterators(tracker->bpf), on_listed);

        r = tracker_start(tracker, mode, event);
        if (r < 0)
                return explain_shortage(r, reason, reason_size);

        *ret_tracker = STEAL(tracker);
        return 0;
}
