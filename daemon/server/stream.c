/* SPDX-License-Identifier: MIT */
#include "server/stream.h"

#include <inttypes.h>

#include "server/client.h"
#include "server/closer.h"
#include "server/code.h"
#include "server/follower.h"

/* So many streams with neither a connection nor a source are remembered, in case they come back. */
#define IDLE_STREAMS_MAX 64

static bool is_idle(const struct stream *stream)
{
        return !stream->client && !stream_has_source(stream);
}

static void forget_oldest_idle(struct capture *capture)
{
        struct stream *stream, *oldest = NULL;
        size_t n_idle = 0;

        TAILQ_FOREACH(stream, &capture->streams, link) {
                if (!is_idle(stream))
                        continue;
                n_idle++;
                if (!oldest ||
                    (oldest->open != stream->open ? oldest->open
                                                  : stream->last_active < oldest->last_active))
                        oldest = stream;
        }
        if (n_idle < IDLE_STREAMS_MAX || !oldest)
                return;
        if (oldest->open)
                capture_suspect_loss(capture);
        stream_count_interrupted(oldest);
        stream_free(oldest);
}

int stream_new(struct capture *capture, uint64_t id, struct stream **ret_stream)
{
        struct stream *stream = malloc(sizeof(*stream));

        if (!stream)
                return -ENOMEM;

        forget_oldest_idle(capture);
        *stream = (struct stream){ .capture = capture, .cursor.stream = id };
        TAILQ_INSERT_TAIL(&capture->streams, stream, link);
        *ret_stream = stream;
        return 0;
}

static void close_source(struct stream *stream)
{
        bool kept = stream->source_stored && stream->capture->server->stopping;

        manager_drop_source(stream);
        if (stream->follower)
                follower_free(STEAL(stream->follower), !kept);
        closer_close(stream->capture->server->jobs, ring_deinit(&stream->ring), -1,
                     &stream->ring_charge);
}

void stream_free(struct stream *stream)
{
        if (stream->client)
                client_free(stream->client);
        close_source(stream);
        TAILQ_REMOVE(&stream->capture->streams, stream, link);
        free(stream);
}

struct stream *stream_find(struct capture *capture, uint64_t id)
{
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->cursor.stream == id)
                        return stream;
        return NULL;
}

struct stream *stream_requeue(struct stream *stream)
{
        TAILQ_REMOVE(&stream->capture->streams, stream, link);
        TAILQ_INSERT_TAIL(&stream->capture->streams, stream, link);
        return stream;
}

void stream_count_interrupted(struct stream *stream)
{
        if (stream->interrupted)
                capture_count_loss(stream->capture, LOSS_INTERRUPTED, 1);
        stream->interrupted = false;
}

int stream_charge_source(const struct stream *stream, struct charge *charge)
{
        struct server *server = stream->capture->server;

        return charge_init(charge, &server->users, stream->capture->identity.uid, RESOURCE_SOURCES,
                           1, server->settings.limits.connections_per_user);
}

/* The ring has served another capture, and its client is to send this one all its code again. */
static void forget_earlier_drops(struct stream *stream)
{
        stream->cursor.dropped_stalled = stream->ring.shared->dropped_stalled;
        stream->cursor.dropped_refused = stream->ring.shared->dropped_refused;
}

int stream_attach_ring(struct stream *stream, int *fd, uint32_t size)
{
        struct capture *capture = stream->capture;

        int r = stream_charge_source(stream, &stream->ring_charge);
        if (r < 0)
                return r;
        r = ring_init(&stream->ring, *fd, size, stream->cursor.stream);
        if (r < 0) {
                charge_deinit(&stream->ring_charge);
                return r;
        }
        steal_fd(fd);

        /* Behind the cursor, a daemon died just after a commit. Ahead, it could not commit. */
        stream->published = atomic_load(&stream->ring.shared->tail);
        if (stream->published > stream->cursor.position) {
                if (stream->open)
                        capture_suspect_loss(capture);
                else
                        forget_earlier_drops(stream);
                stream->cursor.position = stream->published;
        }
        stream->goal = stream->cursor.position;
        stream->open = stream->dirty = true;
        return 0;
}

void stream_detach_source(struct stream *stream, bool complete)
{
        if (stream_has_ring(stream) && (stream->ring.shared->flags & WIRE_RING_MARKED))
                stream->capture->marker_mapped = true;
        close_source(stream);
        if (!complete)
                capture_suspect_loss(stream->capture);
        stream->open = false;
        stream->dirty = true;
}

void stream_move(struct stream *stream, struct capture *successor)
{
        TAILQ_REMOVE(&stream->capture->streams, stream, link);
        TAILQ_INSERT_TAIL(&successor->streams, stream, link);
        if (stream_has_ring(stream))
                atomic_fetch_and(&stream->ring.shared->flags, ~WIRE_RING_MARKED);
        successor->caught_up = min_u64(successor->caught_up, stream->capture->caught_up);
        stream->capture = successor;
        stream->dirty = true;
}

void stream_discard(struct stream *stream, enum loss_reason reason, uint64_t count, int error)
{
        capture_count_loss(stream->capture, reason, count);
        stream->discarded += count;
        stream->discard_error = error;
        if (stream_has_ring(stream)) {
                atomic_store(&stream->ring.shared->discard_error, (uint32_t)-error);
                atomic_fetch_add(&stream->ring.shared->discarded, count);
        }
}

static bool admit_stamp(struct capture *capture, uint64_t *time, enum clock_kind clock)
{
        return timekeeper_admit(&capture->server->timekeeper, time, clock,
                                capture->process.monotonic_offset);
}

static int date_notification(struct stream *stream, const struct notification *notification,
                             struct moment *ret_moment)
{
        struct capture *capture = stream->capture;
        struct timekeeper *keeper = &capture->server->timekeeper;
        enum clock_kind clock = notification->clock;
        uint64_t time = notification->time;

        if (!admit_stamp(capture, &time, clock))
                return -EBADMSG;

        /*
         * samply needs the dump in time order. The stream's previous record was accepted before
         * this one, so its time is still no later than this call. Timers are not in the dump, and
         * must not delay a load that is reported late.
         */
        if (notification->type != WIRE_RECORD_TIMERS)
                stream->cursor.dump_time =
                        max_u64(stream->cursor.dump_time,
                                timekeeper_convert(keeper, time, clock, capture->dump_clock));
        *ret_moment =
                (struct moment){ capture_time(capture, time, clock), stream->cursor.dump_time };

        /* Whatever an heir reports comes after the code that it inherited. */
        if (capture->parent.id[0])
                ret_moment->time = max_u64(ret_moment->time, capture->identity.begin);
        return 0;
}

int stream_store(struct stream *stream, struct bytes record, const char **ret_cause)
{
        struct notification notification;

        int r = notification_parse(record, &notification, ret_cause);
        if (r == 0)
                return stream_apply(stream, &notification, ret_cause);
        stream_discard(stream, LOSS_INVALID, 1, r);
        return r == -EBADMSG ? r : 0;
}

int stream_apply(struct stream *stream, const struct notification *notification,
                 const char **ret_cause)
{
        struct moment moment;

        int r = date_notification(stream, notification, &moment);
        if (r < 0) {
                *ret_cause = "a timestamp in the future";
                stream_discard(stream, LOSS_INVALID, 1, r);
                return r;
        }

        r = code_apply(stream->capture, notification, &moment);
        if (r == -ENOENT)
                capture_warn(stream->capture,
                             "pid %d %s 0x%" PRIx64 ", where no one function is loaded",
                             stream->capture->process.pid,
                             notification->type == WIRE_RECORD_MOVE ? "moved" : "patched",
                             notification->function.address);
        if (r < 0)
                stream_discard(stream,
                               r == -ENOENT   ? LOSS_UNMATCHED
                               : r == -EDQUOT ? LOSS_CAP
                                              : LOSS_DISK,
                               1, r);
        else
                stream->in_batch++;
        return 0;
}

void stream_after_commit(struct stream *stream, int error)
{
        if (error == 0) {
                stream->capture->server->records_stored += stream->in_batch;
                stream->dirty = false;
        } else if (stream->in_batch > 0) {
                stream_discard(stream, LOSS_DISK, stream->in_batch, error);
        }
        stream->in_batch = 0;

        if (stream_has_ring(stream) && stream->published != stream->cursor.position) {
                stream->published = stream->cursor.position;
                ring_publish(&stream->ring, stream->published);
        }
}

bool stream_date(const struct stream *stream, uint64_t *time, enum clock_kind clock)
{
        if (!admit_stamp(stream->capture, time, clock))
                return false;
        *time = capture_time(stream->capture, *time, clock);
        return true;
}

static bool peek_ring(struct stream *stream, struct notification *ret_next)
{
        CLEANUP(buffer_deinit) struct buffer record = { 0 };
        uint64_t position = stream->cursor.position;
        const char *cause;

        return stream_has_ring(stream) &&
               ring_take(&stream->ring, &position, ring_head(&stream->ring), &record) == 0 &&
               notification_parse((struct bytes){ record.data, record.size }, ret_next, &cause) ==
                       0;
}

uint64_t stream_next_time(struct stream *stream)
{
        struct notification next;
        bool found = stream->follower ? follower_peek_time(stream, &next.time, &next.clock)
                                      : peek_ring(stream, &next);

        return found && stream_date(stream, &next.time, next.clock) ? next.time : TIME_NEVER;
}

bool stream_has_news(const struct stream *stream)
{
        const struct wire_ring *shared = stream->ring.shared;

        if (stream->follower)
                return follower_has_news(stream);
        return shared && (ring_head(&stream->ring) != stream->cursor.position ||
                          shared->dropped_stalled > stream->cursor.dropped_stalled ||
                          shared->dropped_refused > stream->cursor.dropped_refused ||
                          (!stream->client && (shared->flags & WIRE_RING_CLOSED)));
}

bool stream_is_caught_up(const struct stream *stream, uint64_t time)
{
        if (stream->caught_up >= time)
                return true;
        if (stream_has_source(stream))
                return !stream_has_news(stream);
        return !stream->client || !client_has_input(stream->client);
}
