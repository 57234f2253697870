/* SPDX-License-Identifier: MIT */
#include "server/tracker/tracker.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "server/tracker/images.h"

#define EVENTS_PER_TURN 1024
#define EVENTS_PER_RING (TRACKER_RING_SIZE / sizeof(struct tracker_event))

#define COALESCE_TIME (2 * NS_PER_MS)
/* Longer than a busy capture's, whose turns read the ring anyway. */
#define POLL_INTERVAL (25 * NS_PER_MS)
#define RECOVERY_INTERVAL (100 * NS_PER_MS)
#define SYNC_PATIENCE (2 * NS_PER_S)
#define TIMER_ACCURACY_US 500

struct tracker {
        struct images images; /* first, for on_listed() */
        struct ring_buffer *ring;
        size_t budget;

        sd_event_source *ring_source;
        sd_event_source *work_source;
        sd_event_source *timer_source;
        uint64_t deaf_until; /* while `ring_source` is off, else 0 */
        uint64_t next_poll;  /* while most hints do not wake us, else 0 */

        uint64_t n_recovered;
        uint64_t next_recovery;

        uint64_t last_ticket;
        uint64_t served_ticket;
        uint64_t sync_ticket; /* the last that the sync under way covers */
        uint64_t sync_time;   /* when that began, or 0 */
};

static void schedule_work(struct tracker *tracker)
{
        sd_event_source_set_enabled(tracker->work_source, SD_EVENT_ONESHOT);
}

static int on_event(void *userdata, void *data, size_t size)
{
        struct tracker *tracker = userdata;

        images_take_event(&tracker->images, data);

        /* libbpf consumes this event, and then stops. */
        return --tracker->budget > 0 ? 0 : -EAGAIN;
}

static void keep_polling(struct tracker *tracker)
{
        kernel_set_polling(tracker->images.bpf, true);
        tracker->next_poll = queue_now(&tracker->images.queue) + POLL_INTERVAL;
}

/* Returns whether the ring was emptied. */
static bool consume(struct tracker *tracker, size_t budget)
{
        tracker->budget = budget;
        ring_buffer__consume(tracker->ring);
        if (tracker->budget < budget) {
                keep_polling(tracker);
                schedule_work(tracker);
        }
        return tracker->budget > 0;
}

void tracker_drain(struct tracker *tracker)
{
        consume(tracker, EVENTS_PER_RING);
}

/* Polling ends once it has found nothing. */
static void poll_ring(struct tracker *tracker, uint64_t now)
{
        struct pollfd ring = { .fd = kernel_events_fd(tracker->images.bpf), .events = POLLIN };

        tracker_drain(tracker);
        if (tracker->next_poll > now)
                return;

        /* Unlike libbpf, poll() also sees an event that is still being written. */
        kernel_set_polling(tracker->images.bpf, false);
        tracker->next_poll = 0;
        if (poll(&ring, 1, 0) != 0)
                keep_polling(tracker);
}

static int on_ring(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        struct tracker *tracker = userdata;

        /* Let a storm's next events gather, instead of waking for each. */
        if (consume(tracker, EVENTS_PER_TURN)) {
                tracker->deaf_until = queue_now(&tracker->images.queue) + COALESCE_TIME;
                sd_event_source_set_enabled(source, SD_EVENT_OFF);
                schedule_work(tracker);
        }
        return 0;
}

static void on_listed(struct queue *queue, const struct queue_job *job)
{
        struct tracker *tracker = (struct tracker *)queue;
        struct tracker_watch watch = { 0 };

        int r = kernel_find_watch(tracker->images.bpf, job->pid, &watch);
        tracker_drain(tracker);
        schedule_work(tracker);
        if (job->entry)
                images_take_listing(&tracker->images, job, r == -ENOENT ? NULL : &watch);
}

static void recover(struct tracker *tracker, uint64_t now)
{
        uint64_t n_dropped = tracker_events_dropped(tracker);

        tracker->next_recovery = now + RECOVERY_INTERVAL;
        tracker_drain(tracker);
        if (images_recover(&tracker->images) == 0)
                tracker->n_recovered = n_dropped;
        tracker_drain(tracker);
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
        tracker->sync_time = queue_now(&tracker->images.queue);
}

static void try_to_end_sync(struct tracker *tracker, uint64_t now)
{
        if (now < tracker->sync_time + SYNC_PATIENCE &&
            queue_owes(&tracker->images.queue, tracker->sync_time,
                       now - min_u64(now, SYNC_PATIENCE)))
                return;

        tracker->sync_time = 0;
        tracker->served_ticket = tracker->sync_ticket;
        if (tracker->served_ticket < tracker->last_ticket)
                schedule_work(tracker);
}

static void set_timer(struct tracker *tracker, uint64_t due)
{
        if (tracker->deaf_until)
                due = min_u64(due, tracker->deaf_until);
        if (tracker->next_poll)
                due = min_u64(due, tracker->next_poll);
        if (tracker->sync_time)
                due = min_u64(due, tracker->sync_time + SYNC_PATIENCE);
        if (needs_recovery(tracker))
                due = min_u64(due, tracker->next_recovery);

        if (due != QUEUE_NEVER)
                sd_event_source_set_time(
                        tracker->timer_source,
                        (due + (uint64_t)tracker->images.queue.clock_offset) / NS_PER_US + 1);
        sd_event_source_set_enabled(tracker->timer_source,
                                    due == QUEUE_NEVER ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

/* Jobs start only here, so none does once the loop has ended. */
static int on_work(sd_event_source *source, void *userdata)
{
        struct tracker *tracker = userdata;
        uint64_t now = queue_now(&tracker->images.queue);

        if (tracker->deaf_until && tracker->deaf_until <= now) {
                tracker->deaf_until = 0;
                sd_event_source_set_enabled(tracker->ring_source, SD_EVENT_ON);
        }
        if (tracker->next_poll && tracker->next_poll <= now)
                poll_ring(tracker, now);
        if (!tracker->sync_time && tracker->served_ticket < tracker->last_ticket)
                begin_sync(tracker, now);
        if (needs_recovery(tracker) && tracker->next_recovery <= now)
                recover(tracker, now);
        if (tracker->sync_time)
                try_to_end_sync(tracker, now);

        set_timer(tracker, queue_run(&tracker->images.queue, tracker->sync_time));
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

bool tracker_is_synced(const struct tracker *tracker, uint64_t ticket)
{
        return tracker->served_ticket >= ticket;
}

int tracker_follow(struct tracker *tracker, pid_t pid)
{
        return kernel_watch(tracker->images.bpf, pid, false);
}

int tracker_hold(struct tracker *tracker, pid_t pid)
{
        return kernel_watch(tracker->images.bpf, pid, true);
}

uint64_t tracker_events_dropped(const struct tracker *tracker)
{
        return kernel_events_dropped(tracker->images.bpf);
}

static int tracker_start(struct tracker *tracker, enum track_mode mode, sd_event *event)
{
        int fd = kernel_events_fd(tracker->images.bpf);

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

        return mode == TRACK_HOST ? images_list_host(&tracker->images) : 0;
}

void tracker_free(struct tracker *tracker)
{
        if (!tracker)
                return;

        images_deinit(&tracker->images);
        sd_event_source_disable_unref(tracker->ring_source);
        sd_event_source_disable_unref(tracker->work_source);
        sd_event_source_disable_unref(tracker->timer_source);
        ring_buffer__free(tracker->ring);
        kernel_unload(tracker->images.bpf);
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

int tracker_new(enum track_mode mode, struct loop *loop, const struct tracker_observer *observer,
                char *reason, size_t reason_size, struct tracker **ret_tracker)
{
        CLEANUP(tracker_freep) struct tracker *tracker = calloc(1, sizeof(*tracker));
        if (!tracker)
                return explain_shortage(-ENOMEM, reason, reason_size);

        int r = kernel_load(mode == TRACK_HOST, reason, reason_size, &tracker->images.bpf);
        if (r < 0)
                return r;

        tracker->images.observer = *observer;
        queue_init(&tracker->images.queue, loop->jobs, kernel_iterators(tracker->images.bpf),
                   on_listed);

        r = tracker_start(tracker, mode, loop->event);
        if (r < 0)
                return explain_shortage(r, reason, reason_size);

        *ret_tracker = STEAL(tracker);
        return 0;
}
