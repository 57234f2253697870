/* SPDX-License-Identifier: MIT */
#include "server/turn.h"

#include <sys/stat.h>

#include "base/now.h"
#include "server/client.h"
#include "server/credentials.h"
#include "server/follower.h"
#include "server/inherit.h"
#include "server/marker.h"
#include "server/stream.h"

#define TURN_BYTES (256 * KIB) /* for each stream */
#define POLL_INTERVAL (20 * NS_PER_MS)
#define POLLING_LASTS (50 * NS_PER_MS)
/* A client that sees no turn for this long checks that the daemon lives. */
#define LEASE (40 * NS_PER_MS)
#define STUCK_AFTER (200 * NS_PER_MS)
#define TIMER_ACCURACY_US 500

static void schedule_in(struct capture *capture, uint64_t delay)
{
        uint64_t time = delay == 0 ? 0 : (now_ns(CLOCK_MONOTONIC) + delay) / NS_PER_US, planned;

        if (sd_event_source_get_enabled(capture->turn_source, NULL) > 0 &&
            sd_event_source_get_time(capture->turn_source, &planned) >= 0 && planned <= time)
                return;
        sd_event_source_set_time(capture->turn_source, time);
        sd_event_source_set_enabled(capture->turn_source, SD_EVENT_ONESHOT);
}

void turn_schedule(struct capture *capture)
{
        schedule_in(capture, 0);
}

static void count_drops(struct stream *stream, enum loss_reason reason, uint64_t dropped,
                        uint64_t *counted)
{
        if (dropped <= *counted)
                return;
        /* No honest client gets near the bound, which keeps a liar from wrapping the totals. */
        capture_count_loss(stream->capture, reason, min_u64(dropped - *counted, UINT32_MAX));
        *counted = dropped;
        stream->dirty = true;
}

/*
 * A client whose ring gets half full wakes us, which costs it a system call and often its core. So
 * we come back when, at its latest rate, it has filled a quarter.
 */
static uint64_t refill_time(const struct stream *stream, uint64_t head, uint64_t now)
{
        uint64_t elapsed = min_u64(now - stream->goal_time, NS_PER_S);

        return head == stream->goal ? TIME_NEVER
                                    : elapsed * (stream->ring.size / 4) / (head - stream->goal);
}

/* Decides how far this turn may read. Returns whether that takes in new records. */
static bool renew_goal(struct stream *stream, uint64_t now)
{
        const struct wire_ring *shared = stream->ring.shared;

        if (!shared)
                return stream->follower && follower_renew_goal(stream, now);

        count_drops(stream, LOSS_STALLED, shared->dropped_stalled, &stream->cursor.dropped_stalled);
        count_drops(stream, LOSS_CAP, shared->dropped_refused, &stream->cursor.dropped_refused);
        if (stream->cursor.position != stream->goal)
                return false;

        uint64_t head = ring_head(&stream->ring);
        stream->refill_time = refill_time(stream, head, now);
        stream->goal_time = now;
        stream->goal = head;
        if (stream->goal == stream->cursor.position)
                return false;
        stream->last_active = now;
        return true;
}

static void punish(struct stream *stream, const char *fault)
{
        capture_warn(stream->capture, "pid %d (uid %u) is cut off: its ring has %s",
                     stream->capture->process.pid, stream->capture->identity.uid, fault);
        if (stream->client)
                client_dismiss(stream->client, -EBADMSG, "the ring has %s", fault);

        /* If it comes back, it does so past the record that was counted. */
        capture_commit(stream->capture);
        stream_detach_source(stream, ring_head(&stream->ring) == stream->cursor.position);
}

/* Returns 0 to go on, -EAGAIN at a record still being written, or -EBADMSG with the fault. */
static int read_record(struct stream *stream, struct buffer *record, const char **ret_fault)
{
        uint64_t *position = &stream->cursor.position;

        *ret_fault = "impossible positions or sizes";
        int r = ring_take(&stream->ring, position, stream->goal, record);
        if (r == -EAGAIN && capture_has_ended(stream->capture)) {
                /* Its thread died inside the call, so it was never accepted. */
                *position = ring_skip_torn(&stream->ring, *position, stream->goal);
                return 0;
        }
        if (r == -ENOMEM) {
                buffer_deinit(record);
                stream_discard(stream, LOSS_CAP, 1, r);
                return 0;
        }
        if (r < 0)
                return r;
        return stream_store(stream, (struct bytes){ record->data, record->size }, ret_fault);
}

/* Returns how soon the stream wants its next turn, or TIME_NEVER if it has no such wish. */
static uint64_t read_ring(struct stream *stream, uint64_t now)
{
        CLEANUP(buffer_deinit) struct buffer record = { 0 };
        const struct writer *writer = &stream->capture->writer;
        uint64_t start = stream->cursor.position, limit = writer_pending(writer) + TURN_BYTES;
        uint64_t bytes_read = 0;
        const char *fault;
        int r = 0;

        while (r == 0 && stream->cursor.position != stream->goal && bytes_read < TURN_BYTES &&
               writer_pending(writer) < limit) {
                uint64_t position = stream->cursor.position;

                r = read_record(stream, &record, &fault);
                bytes_read += max_u64(stream->cursor.position - position, record.size);
        }
        if (stream->cursor.position != start) {
                stream->dirty = true;
                stream->last_active = now;
        }

        if (r == -EBADMSG) {
                punish(stream, fault);
                return 0;
        }
        /* The writer may only be preempted, or may be stopped for good: nobody waits for that. */
        if (r == -EAGAIN) {
                if (now - stream->last_active > STUCK_AFTER)
                        stream->caught_up = now;
                return min_u64((now - stream->last_active) / 4 + NS_PER_MS / 10, NS_PER_S);
        }
        if (stream->cursor.position != stream->goal)
                return 0;

        stream->caught_up = stream->goal_time;
        if (ring_head(&stream->ring) - stream->goal >= stream->ring.size / 8 ||
            (atomic_load(&stream->ring.shared->waiting) && stream->goal != start))
                return 0;
        if (stream->refill_time >= POLL_INTERVAL)
                return TIME_NEVER;
        return excess_u64(stream->goal_time + stream->refill_time, now_ns(CLOCK_MONOTONIC));
}

/* Tells the client whether it has to wake us. Returns how soon we must then look by ourselves. */
static uint64_t renew_lease(struct stream *stream, uint64_t now)
{
        struct capture *capture = stream->capture;
        struct timekeeper *keeper = &capture->server->timekeeper;
        _Atomic uint64_t *wake_time = &stream->ring.shared->wake_time;
        enum clock_kind clock = stream->stamp_clock;

        if (stream->client && now - stream->last_active < POLLING_LASTS) {
                int64_t offset =
                        clock == CLOCK_KIND_MONOTONIC ? capture->process.monotonic_offset : 0;

                atomic_store(wake_time, timekeeper_now(keeper, clock) + (uint64_t)offset +
                                                timekeeper_duration(keeper, LEASE, clock));
                return POLL_INTERVAL;
        }

        /* A producer moves the head and then looks at wake_time; we do the reverse. */
        atomic_store(wake_time, 0);
        return ring_head(&stream->ring) != stream->goal ? POLL_INTERVAL : TIME_NEVER;
}

static bool is_spent(const struct stream *stream)
{
        bool closed = !stream->client && (stream->ring.shared->flags & WIRE_RING_CLOSED);

        return closed && ring_head(&stream->ring) == stream->cursor.position;
}

static uint64_t serve_stream(struct stream *stream, uint64_t now)
{
        struct capture *capture = stream->capture;
        uint64_t delay = read_ring(stream, now);

        if (!stream_has_ring(stream))
                return delay;

        capture_commit(capture);
        if (capture_has_ended(capture)
                    ? stream_goal_is_last(stream) && stream->cursor.position == stream->goal
                    : is_spent(stream)) {
                stream_detach_source(stream, true);
                return 0;
        }
        return capture_has_ended(capture) ? 0 : min_u64(delay, renew_lease(stream, now));
}

static uint64_t serve_streams(struct capture *capture, uint64_t now)
{
        uint64_t delay = TIME_NEVER;
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link) {
                if (stream_has_ring(stream))
                        delay = min_u64(delay, serve_stream(stream, now));
                else if (stream->follower)
                        delay = min_u64(delay, follower_serve(stream, now));
                else if (stream->client)
                        client_resume(stream->client);

                /* Those that have had their share go last, so the next turn is the others'. */
                if (TAILQ_NEXT(stream, link) && now_ns(CLOCK_MONOTONIC) - now > TURN_TIME) {
                        for (const struct stream *moved = NULL; moved != stream;)
                                moved = stream_requeue(TAILQ_FIRST(&capture->streams));
                        return 0;
                }
        }
        return delay;
}

static void finish(struct capture *capture)
{
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link) {
                if (stream->client && !client_drain_and_dismiss(stream->client)) {
                        turn_schedule(capture);
                        return;
                }
                /* Its source went with an earlier daemon. */
                if (stream->open)
                        stream_detach_source(stream, false);
                stream_count_interrupted(stream);
        }
        capture_finish(capture);
}

static bool has_sources(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream_has_source(stream))
                        return true;
        return false;
}

static int on_turn(sd_event_source *source, uint64_t time, void *userdata)
{
        struct capture *capture = userdata;
        uint64_t now = now_ns(CLOCK_MONOTONIC), delay = TIME_NEVER;
        struct stream *stream;
        bool has_records = false;

        /* The process may have connected just before it went. */
        if (capture_has_ended(capture))
                clients_admit_waiting(capture->server);

        if (capture->inheritance) {
                delay = inherit_turn(capture);
                if (delay != TIME_NEVER)
                        schedule_in(capture, delay);
                return 0;
        }
        if (capture_has_ended(capture) && !has_sources(capture)) {
                finish(capture);
                return 0;
        }

        /* In this order, no record from after a change of credentials gets into the old capture. */
        TAILQ_FOREACH(stream, &capture->streams, link)
                has_records |= renew_goal(stream, now);
        if (has_records)
                credentials_check(capture);

        delay = serve_streams(capture, now);
        capture_commit(capture);
        if (delay != TIME_NEVER)
                schedule_in(capture, delay);
        return 0;
}

int turn_init(struct capture *capture)
{
        int r = sd_event_add_time(capture->server->event, &capture->turn_source, CLOCK_MONOTONIC, 0,
                                  TIMER_ACCURACY_US, on_turn, capture);

        return r < 0 ? r : sd_event_source_set_enabled(capture->turn_source, SD_EVENT_OFF);
}

/* Its clients then connect again, get a new capture, and are told to resend their code. */
static void end_if_deleted(struct capture *capture)
{
        struct stat status;

        if (capture_has_ended(capture) || capture->writer.sidecar_size == capture->size_at_tick)
                return;
        capture->size_at_tick = capture->writer.sidecar_size;
        if (fstat(capture->writer.sidecar_fd, &status) == 0 && status.st_nlink == 0) {
                capture_warn(capture, "%s was deleted while its process ran", capture->path);
                capture_end(capture, END_UNSEEN, capture_now(capture));
        }
}

void turn_tick(struct capture *capture)
{
        bool due = capture_has_ended(capture) || capture_is_dirty(capture);
        const struct stream *stream;

        marker_check_exec(capture);
        end_if_deleted(capture);
        disk_review(capture);
        TAILQ_FOREACH(stream, &capture->streams, link)
                due |= stream_has_news(stream);
        if (due)
                turn_schedule(capture);
}

bool turn_catch_up(struct capture *capture, uint64_t time)
{
        /* What came later does not count, or a busy host would never be caught up. */
        if (capture->caught_up >= time)
                return true;

        bool ending = capture_has_ended(capture) && capture->end_noticed <= time;
        bool behind = capture->inheritance ||
                      (capture->write_error == 0 && (ending || capture_is_dirty(capture)));
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                behind |= !stream_is_caught_up(stream, time);
        if (behind)
                turn_schedule(capture);
        else
                capture->caught_up = time;
        return !behind;
}
