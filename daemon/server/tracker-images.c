/* SPDX-License-Identifier: MIT */
/* The images that the tracker holds, and what each event does to them. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/macro.h"
#include "server/tracker-state.h"

#define MAX_DOUBTFUL 256
#define FORK_REST (100 * NS_PER_MS) /* most children exec before it is over */

struct tracked *tracked_of(struct queue_entry *entry)
{
        return (struct tracked *)entry;
}

struct tracked *tracked_find(struct tracker *tracker, pid_t pid)
{
        struct tracked *process;

        LIST_FOREACH(process, &tracker->processes[pid % N_BUCKETS], link)
                if (process->entry.pid == pid)
                        return process;
        return NULL;
}

struct tracked *tracked_new(struct tracker *tracker, pid_t pid, const struct tracker_image *image)
{
        struct tracked *process = malloc(sizeof(*process));

        if (!process)
                return NULL;

        *process = (struct tracked){ .entry.pid = pid, .image = *image };
        LIST_INSERT_HEAD(&tracker->processes[pid % N_BUCKETS], process, link);
        return process;
}

void tracked_free(struct tracker *tracker, struct tracked *process)
{
        queue_cancel(&tracker->queue, &process->entry);
        LIST_REMOVE(process, link);
        free(process->doubtful);
        free(process);
}

void tracked_end(struct tracker *tracker, struct tracked *process, bool by_exec, uint64_t time)
{
        pid_t pid = process->entry.pid;

        tracked_free(tracker, process);
        if (by_exec)
                tracker->handlers.executed(tracker->userdata, pid, time);
        else
                tracker->handlers.exited(tracker->userdata, pid, time);
}

/* Makes up for the dropped event that ended an image, on seeing the pid's next one. */
void tracked_supersede(struct tracker *tracker, struct tracked *process,
                       const struct tracker_image *next, uint64_t time)
{
        tracked_end(tracker, process, process->image.start_time == next->start_time, time);
}

/* The record of the event's image. NULL if that is known to have ended. */
static struct tracked *tracked_for_event(struct tracker *tracker, const struct tracker_event *event)
{
        struct tracked *process = tracked_find(tracker, (pid_t)event->pid);

        if (process && process->candidate) {
                tracked_free(tracker, process);
        } else if (process) {
                int order = image_compare(&process->image, &event->image);

                if (order >= 0)
                        return order == 0 ? process : NULL;
                tracked_supersede(tracker, process, &event->image, event->time);
        }
        return tracked_new(tracker, (pid_t)event->pid, &event->image);
}

/* Most calls are about data. A listing that is under way may hold JIT memory not yet known. */
static bool calls_for_listing(const struct tracker *tracker, const struct tracked *process,
                              const struct tracker_event *event)
{
        return (event->type != TRACKER_PROTECTED && event->type != TRACKER_UNMAPPED) ||
               process->entry.job ||
               tracker->handlers.may_be_jit_memory(tracker->userdata, process->entry.pid,
                                                   event->start, event->end);
}

static void request_listing(struct tracker *tracker, struct tracked *process, uint64_t time)
{
        if (!process->changed)
                process->changed = time;
        if (!process->changed_during_job && process->entry.job)
                process->changed_during_job = time;
        queue_request(&tracker->queue, &process->entry, time);
}

static void take_hint(struct tracker *tracker, struct tracked *process,
                      const struct tracker_event *event)
{
        struct unmap_hint hint = { event->time, event->start, event->end, event->source };

        if (calls_for_listing(tracker, process, event))
                request_listing(tracker, process, event->time);

        /* Without its hint, the snapshot still shows what is gone. */
        if (event->type == TRACKER_MAYBE_UNMAPPED && process->n_doubtful < MAX_DOUBTFUL)
                (void)ARRAY_APPEND(process->doubtful, process->n_doubtful, hint);
        else if (event->type == TRACKER_UNMAPPED)
                tracker->handlers.unmapped(tracker->userdata, process->entry.pid, &hint);
}

void tracked_take_event(struct tracker *tracker, const struct tracker_event *event)
{
        struct tracked *process = tracked_for_event(tracker, event);

        if (!process)
                return;

        switch (event->type) {
        case TRACKER_EXECUTED:
        case TRACKER_EXITED:
                tracked_end(tracker, process, event->type == TRACKER_EXECUTED, event->time);
                return;
        case TRACKER_FORKED:
                process->entry.rest_until = event->time + FORK_REST;
                tracker->handlers.forked(tracker->userdata, (pid_t)event->parent, (pid_t)event->pid,
                                         event->time);
                break;
        case TRACKER_HELD:
                break;
        default:
                take_hint(tracker, process, event);
                return;
        }
        queue_request(&tracker->queue, &process->entry, event->time);
}
