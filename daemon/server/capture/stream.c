/* SPDX-License-Identifier: MIT */
#include "server/capture/stream.h"

#include <inttypes.h>

#include "server/capture/deferred.h"
#include "server/capture/publish.h"

/* So many streams with neither a connection nor a source are remembered, in case they come back. */
#define IDLE_STREAMS_MAX 64

/* Not by its capture, since a stream may pass to a successor. */
static struct fd_name source_name(const struct stream *stream)
{
        struct fd_name name;

        snprintf(name.text, sizeof(name.text), STREAM_SOURCE_PREFIX "%x-%" PRIx64 "-%" PRIx32,
                 (unsigned)stream->capture->process.pid, stream->cursor.stream,
                 stream->source->size);
        return name;
}

static void free_source(struct stream *stream)
{
        struct loop *loop = stream->capture->captures->loop;
        const struct source *source = stream->source;

        if (!source)
                return;
        if (source->stored && !loop->stopping)
                fdstore_remove(&loop->fdstore, source_name(stream).text);
        source->ops->free(stream, source->stored && loop->stopping);
        stream->source = NULL;
}

void stream_free(struct stream *stream)
{
        if (stream->connection)
                stream->connection->dismiss(stream->connection, 0, NULL);
        free_source(stream);
        TAILQ_REMOVE(&stream->capture->streams, stream, link);
        free(stream);
}

void streams_free(struct capture *capture)
{
        struct stream *stream, *next;

        TAILQ_FOREACH_SAFE(stream, &capture->streams, link, next)
                stream_free(stream);
}

static void forget_oldest_idle(struct capture *capture)
{
        struct stream *stream, *oldest = NULL;
        size_t n_idle = 0;

        TAILQ_FOREACH(stream, &capture->streams, link) {
                if (stream->connection || stream->source)
                        continue;
                n_idle++;
                if (!oldest ||
                    (oldest->open != stream->open ? oldest->open
                                                  : stream->last_active < oldest->last_active))
                        oldest = stream;
        }
        if (n_idle < IDLE_STREAMS_MAX || !oldest)
                return;
        stream_close(oldest);
        stream_free(oldest);
}

int stream_new(struct capture *capture, uint64_t id, struct stream **ret_stream)
{
        struct stream *stream = malloc(sizeof(*stream));

        if (!stream)
                return -ENOMEM;

        forget_oldest_idle(capture);
        *stream = (struct stream){ .capture = capture,
                                   .cursor.stream = id,
                                   .latest = capture->identity.begin };
        TAILQ_INSERT_TAIL(&capture->streams, stream, link);
        *ret_stream = stream;
        return 0;
}

struct stream *stream_find(struct capture *capture, uint64_t id)
{
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->cursor.stream == id)
                        return stream;
        return NULL;
}

int stream_charge_source(const struct stream *stream, struct source *source)
{
        struct loop *loop = stream->capture->captures->loop;

        return charge_init(&source->charge, &loop->users, stream->capture->identity.uid,
                           RESOURCE_SOURCES, 1, loop->limits->connections_per_user);
}

/* A round that is under way has not looked at the stream, so it begins again. */
static void join_round(struct stream *stream)
{
        stream->dirty = true;
        stream->capture->schedule.round = 0;
        capture_schedule(stream->capture, 0);
}

void stream_attach_source(struct stream *stream, struct source *source)
{
        stream->source = source;
        stream->open = stream_has_memfd(stream);
        join_round(stream);
}

void stream_store_source(struct stream *stream)
{
        if (stream_has_memfd(stream) && !stream->source->stored)
                stream->source->stored = fdstore_add(&stream->capture->captures->loop->fdstore,
                                                     stream->source->fd, source_name(stream).text);
}

void stream_detach_source(struct stream *stream, bool complete)
{
        const struct source *source = stream->source;

        if (source && source->ops->has_marker && source->ops->has_marker(stream))
                stream->capture->image.marker_mapped = true;
        free_source(stream);
        if (!complete) {
                journal_suspect_loss(&stream->capture->journal);
                stream_lose_track(stream, 0);
        }
        stream->open = stream->stuck = false;
        stream->dirty = true;
}

void stream_close(struct stream *stream)
{
        if (stream->connection)
                stream->connection->dismiss(stream->connection, -EAGAIN,
                                            "the capture has ended; connect again");
        /* Without a source, that went with an earlier daemon. */
        if (stream->open)
                stream_detach_source(stream, stream->source && !stream_has_news(stream));
        if (stream->interrupted)
                journal_count_loss(&stream->capture->journal, LOSS_INTERRUPTED, 1);
        stream->interrupted = false;
}

void stream_move(struct stream *stream, struct capture *successor)
{
        struct schedule *schedule = &successor->schedule;

        TAILQ_REMOVE(&stream->capture->streams, stream, link);
        TAILQ_INSERT_TAIL(&successor->streams, stream, link);
        if (stream->source && stream->source->ops->forget_marker)
                stream->source->ops->forget_marker(stream);
        schedule->caught_up = min_u64(schedule->caught_up, stream->capture->schedule.caught_up);
        stream->capture = successor;
        stream->latest = max_u64(stream->latest, successor->identity.begin);
        join_round(stream);
}

void stream_discard(struct stream *stream, enum loss_reason reason, uint64_t count, int error)
{
        if (!stream->observer)
                journal_count_loss(&stream->capture->journal, reason, count);
        stream->discarded += count;
        stream->discard_error = error;
}

void stream_lose(struct stream *stream, const struct fact *fact)
{
        publish_loss(stream->capture, fact);
        code_lose(&stream->capture->code, fact);
}

void stream_defer_loss(struct stream *stream, const struct fact *fact)
{
        publish_loss(stream->capture, fact);
        capture_defer(stream->capture, fact, false);
}

void stream_lose_track(struct stream *stream, uint64_t until)
{
        /* A lost record may have followed any that another stream has stored since. */
        if (until == 0 && stream->capture->journal.latest > stream->latest &&
            (TAILQ_FIRST(&stream->capture->streams) != stream || TAILQ_NEXT(stream, link)))
                until = stream->capture->journal.latest + 1;

        uint64_t time = until > 0 ? min_u64(stream->latest + 1, until) : stream->latest + 1;
        struct fact gap = fact_gap_everywhere(time, max_u64(time, until));

        stream_defer_loss(stream, &gap);
}

bool streams_have_client(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (!stream->observer)
                        return true;
        return capture->image.token != 0;
}

bool streams_have_proxy(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->proxy && stream->connection)
                        return !streams_have_client(capture);
        return false;
}

bool stream_date(const struct stream *stream, uint64_t *time, unsigned clock)
{
        struct capture *capture = stream->capture;

        if ((clock != CLOCK_KIND_MONOTONIC && clock != CLOCK_KIND_COUNTER) ||
            !timekeeper_admit(capture_timekeeper(capture), time, clock,
                              stream->observer ? 0 : capture->process.monotonic_offset) ||
            capture_has_lost_clock(capture))
                return false;

        /* Whatever an heir reports comes after the code that it inherited. */
        *time = max_u64(capture_time(capture, *time, clock),
                        capture_has_parent(capture) ? capture->identity.begin : 0);
        return true;
}
