/* SPDX-License-Identifier: MIT */
#include "server/intake/ring-source.h"

#include <sys/stat.h>

#include "base/now.h"
#include "base/text.h"
#include "server/intake/deliver.h"
#include "server/intake/drops.h"
#include "server/intake/ring.h"
#include "server/loop/closer.h"

#define POLL_INTERVAL (20 * NS_PER_MS)
#define POLLING_LASTS (50 * NS_PER_MS)
/* A client that sees no turn for this long checks that the daemon lives. */
#define LEASE (40 * NS_PER_MS)
#define STUCK_AFTER (200 * NS_PER_MS)

struct ring_source {
        struct source source;
        struct ring ring;
        struct drops drops;
        struct buffer record; /* within a turn */

        uint64_t goal;        /* the head... */
        uint64_t goal_time;   /* ...at this CLOCK_MONOTONIC time */
        uint64_t refill_time; /* from then until the ring is due to be read again */
        uint64_t blocked;     /* since when its next record has been unfinished, or 0 */
        uint64_t published;   /* the tail */
        uint64_t discarded;   /* as far as the client has been told */
};

static struct ring_source *source_of(const struct stream *stream)
{
        return (struct ring_source *)stream->source;
}

static uint64_t peek(struct stream *stream, uint64_t now)
{
        struct ring_source *source = source_of(stream);
        struct wire_record header;

        if (stream->cursor.position == source->goal)
                return TIME_NEVER;

        int r = ring_peek(&source->ring, stream->cursor.position, &header);
        if (r != -EAGAIN || capture_has_ended(stream->capture) ||
            source->goal - stream->cursor.position > source->ring.size) {
                source->blocked = 0;
                stream->stuck = false;
                return r == 0 && stream_date(stream, &header.time, header.clock) ? header.time : 0;
        }

        /* The writer may only be preempted, or may be stopped for good: nobody waits for that. */
        source->blocked = source->blocked ?: now;
        stream->stuck = now - source->blocked > STUCK_AFTER;
        return stream->stuck ? TIME_NEVER : SOURCE_BLOCKED;
}

static bool begin(struct stream *stream, uint64_t now)
{
        struct ring_source *source = source_of(stream);
        uint64_t head = ring_head(&source->ring), elapsed = now - source->goal_time;

        /*
         * A client whose ring gets half full wakes us, which costs it a system call and often its
         * core. So we come back when, at its latest rate, it has filled a quarter.
         */
        source->refill_time = TIME_NEVER;
        if (head != source->goal) {
                source->refill_time = min_u64(elapsed, NS_PER_S) * (source->ring.size / 4) /
                                      (head - source->goal);
                stream->last_active = now;
        }
        source->goal = head;
        source->goal_time = now;
        drops_read(&source->drops, stream, source->ring.shared, peek(stream, now));
        return head != stream->cursor.position || stream->capture->schedule.backlog.n_items > 0;
}

static void punish(struct stream *stream, const char *fault)
{
        CLEANUP(freep) char *why = text_format("the ring has %s", fault);

        capture_warn(stream->capture, "pid %d (uid %u) is cut off: its ring has %s",
                     stream->capture->process.pid, stream->capture->identity.uid, fault);
        if (stream->connection)
                stream->connection->dismiss(stream->connection, -EBADMSG, why);

        /* If it comes back, it does so past the record that was counted. */
        capture_commit(stream->capture);
        stream_detach_source(stream,
                             ring_head(&source_of(stream)->ring) == stream->cursor.position);
}

static uint64_t take(struct stream *stream)
{
        struct ring_source *source = source_of(stream);
        uint64_t *position = &stream->cursor.position, start = *position;
        struct buffer *record = &source->record;
        const char *fault = "impossible positions or sizes";

        int r = ring_take(&source->ring, position, source->goal, record);
        stream->dirty = true;
        if (r == -EAGAIN && capture_has_ended(stream->capture)) {
                /* Its thread died inside the call, so it was never accepted. */
                *position = ring_skip_torn(&source->ring, *position, source->goal);
        } else if (r == -ENOMEM) {
                buffer_deinit(record);
                stream_discard(stream, LOSS_CAP, 1, r);
                stream_lose_track(stream, 0);
        } else if (r == 0) {
                r = deliver_bytes(stream, (struct bytes){ record->data, record->size }, &fault);
        }

        uint64_t size = max_u64(*position - start, record->size);
        if (r == -EBADMSG)
                punish(stream, fault);
        return size;
}

/* Tells the client whether it has to wake us. Returns how soon we must then look by ourselves. */
static uint64_t renew_lease(struct stream *stream, uint64_t now)
{
        struct ring_source *source = source_of(stream);
        struct timekeeper *keeper = capture_timekeeper(stream->capture);
        _Atomic uint64_t *wake_time = &source->ring.shared->wake_time;
        enum clock_kind clock = stream->stamp_clock;

        if (stream->connection && now < stream->last_active + POLLING_LASTS) {
                int64_t offset = clock == CLOCK_KIND_MONOTONIC
                                         ? stream->capture->process.monotonic_offset
                                         : 0;

                atomic_store(wake_time, timekeeper_now(keeper, clock) + (uint64_t)offset +
                                                timekeeper_duration(keeper, LEASE, clock));
                return POLL_INTERVAL;
        }

        /* A producer moves the head and then looks at wake_time; we do the reverse. */
        atomic_store(wake_time, 0);
        return ring_head(&source->ring) != stream->cursor.position ||
                               drops_have_news(&source->drops, stream, source->ring.shared)
                       ? POLL_INTERVAL
                       : TIME_NEVER;
}

static uint64_t next_round(const struct stream *stream)
{
        const struct ring_source *source = source_of(stream);
        uint64_t unread = ring_head(&source->ring) - stream->cursor.position;

        if (unread >= source->ring.size / 8 ||
            (unread > 0 && atomic_load(&source->ring.shared->waiting)))
                return 0;
        if (source->refill_time >= POLL_INTERVAL)
                return TIME_NEVER;
        return excess_u64(source->goal_time + source->refill_time, now_ns(CLOCK_MONOTONIC));
}

static bool is_closed(const struct stream *stream)
{
        return !stream->connection && (source_of(stream)->ring.shared->flags & WIRE_RING_CLOSED);
}

static uint64_t rest(struct stream *stream, uint64_t now, enum progress progress)
{
        struct ring_source *source = source_of(stream);
        struct wire_ring *shared = source->ring.shared;
        uint64_t delay = TIME_NEVER;

        buffer_deinit(&source->record);
        drops_release(&source->drops, stream, shared);
        if (progress == PROGRESS_LAST || (progress == PROGRESS_ROUND && is_closed(stream) &&
                                          ring_head(&source->ring) == stream->cursor.position &&
                                          !drops_have_news(&source->drops, stream, shared))) {
                stream_detach_source(stream, true);
                return 0;
        }

        if (source->blocked)
                delay = min_u64((now - source->blocked) / 4 + NS_PER_MS / 10, NS_PER_S);
        else if (progress == PROGRESS_ROUND)
                delay = next_round(stream);
        return min_u64(delay, renew_lease(stream, now));
}

static bool has_news(const struct stream *stream)
{
        const struct ring_source *source = source_of(stream);

        return ring_head(&source->ring) != stream->cursor.position || is_closed(stream) ||
               drops_have_news(&source->drops, stream, source->ring.shared);
}

/* The tail comes last, since a client that waits for it then looks at the rest. */
static void publish(struct stream *stream)
{
        struct ring_source *source = source_of(stream);
        struct wire_ring *shared = source->ring.shared;
        uint32_t refusal = quota_is_stopped(&stream->capture->journal.quota);

        if (shared->refusal != refusal)
                shared->refusal = refusal;
        if (source->discarded != stream->discarded) {
                shared->discard_error = (uint32_t)-stream->discard_error;
                shared->discarded += stream->discarded - source->discarded;
                source->discarded = stream->discarded;
        }
        if (source->published != stream->cursor.position) {
                source->published = stream->cursor.position;
                ring_publish(&source->ring, source->published);
        }
}

static bool has_marker(const struct stream *stream)
{
        return source_of(stream)->ring.shared->flags & WIRE_RING_MARKED;
}

static void forget_marker(struct stream *stream)
{
        atomic_fetch_and(&source_of(stream)->ring.shared->flags, ~WIRE_RING_MARKED);
}

static void free_source(struct stream *stream, bool handed_over)
{
        struct ring_source *source = source_of(stream);

        closer_close(stream->capture->captures->loop->jobs, ring_deinit(&source->ring), -1,
                     &source->source.charge);
        buffer_deinit(&source->record);
        free(source->drops.states);
        free(source);
}

static const struct source_ops ops = {
        begin, peek, take, rest, has_news, free_source, publish, has_marker, forget_marker,
};

int ring_source_attach(struct stream *stream, int *fd, uint32_t size)
{
        CLEANUP(freep) struct ring_source *source = malloc(sizeof(*source));
        struct sidecar_cursor *cursor = &stream->cursor;
        struct stat status;

        if (!source)
                return -ENOMEM;
        *source = (struct ring_source){ .source = { &ops, *fd, .size = size },
                                        .discarded = stream->discarded };

        int r = stream_charge_source(stream, &source->source)
                        ?: ring_init(&source->ring, *fd, size, cursor->stream);
        if (r < 0) {
                charge_deinit(&source->source.charge);
                return r;
        }
        cursor->inode = fstat(steal_fd(fd), &status) == 0 ? status.st_ino : 0;
        cursor->ring_size = size;

        /*
         * Behind the cursor, a daemon died just after a commit. Ahead, it could not commit, or
         * another daemon has read the ring meanwhile.
         */
        const struct wire_ring *shared = source->ring.shared;
        source->published = shared->tail;
        if (source->published > cursor->position && stream->open) {
                journal_suspect_loss(&stream->capture->journal);
                stream_lose_track(stream, 0);
        } else if (source->published > cursor->position) {
                /* It has served another capture, and is to send this one all its code again. */
                cursor->dropped_stalled = shared->dropped_stalled;
                cursor->dropped_refused = shared->dropped_refused;
        }
        source->goal = cursor->position = max_u64(cursor->position, source->published);
        stream_attach_source(stream, &STEAL(source)->source);
        return 0;
}
