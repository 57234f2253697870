/* SPDX-License-Identifier: MIT */
#include "server/intake/socket-source.h"

#include <inttypes.h>

#include "base/io.h"
#include "server/intake/deliver.h"
#include "server/intake/observation.h"

struct socket_source {
        struct source source; /* its charge is for the partial record */
        uint64_t unread;      /* the bytes that the round has yet to read */
        struct buffer partial;
        uint64_t partial_sequence;
};

static struct socket_source *source_of(const struct stream *stream)
{
        return (struct socket_source *)stream->source;
}

static struct client *client_of(const struct stream *stream)
{
        return (struct client *)stream->connection;
}

/* 0 if it has none that can be true. */
static uint64_t record_time(const struct stream *stream, struct bytes record)
{
        struct wire_record header;

        bytes_read_padded(record, &header, sizeof(header));
        return stream_date(stream, &header.time, header.clock) ? header.time : 0;
}

/* From its first fragment. If it is sent again after all, it ends the gap at the same instant. */
static void lose_unfinished(struct stream *stream, struct bytes start)
{
        struct {
                struct wire_record header;
                struct wire_load load;
        } head;

        if (stream->observer)
                return;
        bytes_read_padded(start, &head, sizeof(head));
        uint64_t time = record_time(stream, start) ?: stream->latest + 1;
        uint64_t size = head.header.type == WIRE_RECORD_LOAD    ? head.load.code_size
                        : head.header.type == WIRE_RECORD_PATCH ? head.header.size
                                                                : 0;
        struct fact gap = fact_gap(head.header.address, size ?: 1, time, time);

        stream_defer_loss(stream, &gap);
}

static int store(struct client *client, uint64_t sequence, struct bytes record)
{
        struct stream *stream = client->stream;
        uint64_t expected = stream->cursor.position;
        const char *fault;

        /* It is sent again after a reconnection, and we have it. */
        if (sequence < expected)
                return 0;
        if (sequence > expected) {
                uint64_t until = record_time(stream, record) ?: capture_now(stream->capture);
                struct fact gap = fact_gap_everywhere(min_u64(stream->latest + 1, until), until);

                if (!stream->observer)
                        stream_lose(stream, &gap);
                stream_discard(stream, LOSS_INTERRUPTED, min_u64(sequence - expected, UINT32_MAX),
                               -EPIPE);
        }

        stream->cursor.position = sequence + 1;
        stream->interrupted = false;
        stream->dirty = true;
        int r = (stream->observer ? observation_deliver : deliver_bytes)(stream, record, &fault);
        /* An observer sends bursts, and can send again what a daemon has died with. */
        if (!stream->observer)
                capture_commit(stream->capture);
        return r < 0 ? client_fail(client, r, "a record with %s", fault) : 0;
}

static int begin_partial(struct client *client, uint64_t sequence, uint32_t size)
{
        struct socket_source *source = source_of(client->stream);
        struct loop *loop = client->peer.loop;
        uint64_t limit = loop->limits->fragments_per_user;

        source->partial_sequence = sequence;
        int r = charge_init(&source->source.charge, &loop->users,
                            client->stream->capture->identity.uid, RESOURCE_FRAGMENT_BYTES, size,
                            limit);
        if (r < 0)
                return client_fail(client, r,
                                   "its user's unfinished records would pass the limit of %" PRIu64
                                   " bytes",
                                   limit);
        return 0;
}

static int add_to_partial(struct client *client, struct bytes data)
{
        struct socket_source *source = source_of(client->stream);
        uint64_t size = source->source.charge.amount;

        if (data.size > size - source->partial.size)
                return client_fail(client, -EBADMSG, "fragments that exceed their record");
        buffer_append(&source->partial, data.data, data.size);
        if (source->partial.failed)
                return client_fail(client, -ENOMEM, "the daemon is out of memory");
        if (source->partial.size < size)
                return 0;

        int r = store(client, source->partial_sequence,
                      (struct bytes){ source->partial.data, size });
        buffer_deinit(&source->partial);
        charge_deinit(&source->source.charge);
        return r;
}

static int on_fragment(struct client *client, struct bytes message)
{
        const struct socket_source *source = source_of(client->stream);
        struct wire_fragment fragment;
        struct wire_record header;

        if (!bytes_read(&message, &fragment, sizeof(fragment)))
                return client_fail(client, -EBADMSG, "a fragment that is cut short");
        if (client->restored && fragment.offset > 0 && source->partial.size == 0) {
                client->stream->interrupted = true;
                return client_fail(client, -EAGAIN,
                                   "the daemon was restarted within a record; connect again");
        }
        if (fragment.offset != source->partial.size ||
            (fragment.offset > 0 && fragment.sequence != source->partial_sequence))
                return client_fail(client, -EBADMSG, "fragments out of order");
        if (fragment.offset > 0)
                return add_to_partial(client, message);

        struct bytes front = message;
        if (!bytes_read(&front, &header, sizeof(header)))
                return client_fail(client, -EBADMSG, "a first fragment without a record's header");
        if (header.size <= message.size)
                return store(client, fragment.sequence, message);

        int r = header.size > WIRE_RECORD_MAX
                        ? client_fail(client, -EMSGSIZE,
                                      "a record of %" PRIu32 " bytes, past the limit of 64 MiB",
                                      header.size)
                        : begin_partial(client, fragment.sequence, header.size);
        if (r < 0)
                lose_unfinished(client->stream, message);
        return r ?: add_to_partial(client, message);
}

static int on_flush(struct client *client)
{
        const struct stream *stream = client->stream;

        if (stream->observer)
                capture_commit(stream->capture);

        struct wire_flushed flushed = {
                .type = WIRE_FLUSHED,
                .error = (uint32_t)-stream->discard_error,
                .position = stream->cursor.position,
                .discarded = stream->discarded,
        };

        /* One that has hung up may have sent more records after this. */
        if (io_send(client->peer.fd, &flushed, sizeof(flushed), NULL, 0) == -EAGAIN)
                return client_fail(client, -ENOBUFS, "it does not read the daemon's replies");
        return 0;
}

static int on_message(struct client *client, uint32_t type, struct bytes message)
{
        if (type == WIRE_FRAGMENT)
                return on_fragment(client, message);
        if (source_of(client->stream)->partial.size > 0)
                return client_fail(client, -EBADMSG,
                                   "a record with fewer bytes than its size says");
        return type == WIRE_FLUSH ? on_flush(client) : -ENOMSG;
}

static bool begin(struct stream *stream, uint64_t now)
{
        const struct peer *peer = &client_of(stream)->peer;

        /* Nothing more can be queued then. */
        if (capture_has_ended(stream->capture) && !stream->observer)
                shutdown(peer->fd, SHUT_RD);
        source_of(stream)->unread = peer_input_size(peer);
        return source_of(stream)->unread > 0;
}

static uint64_t peek(struct stream *stream, uint64_t now)
{
        struct {
                struct wire_fragment fragment;
                struct wire_record record;
        } head;

        if (source_of(stream)->unread == 0)
                return TIME_NEVER;
        /* Its records are late in any case, so the process's own go first. */
        if (stream->observer)
                return stream->capture->schedule.horizon;
        if (recv(client_of(stream)->peer.fd, &head, sizeof(head), MSG_PEEK) <
                    (ssize_t)sizeof(head) ||
            head.fragment.type != WIRE_FRAGMENT || head.fragment.offset > 0)
                return 0;
        return record_time(stream, (struct bytes){ (uint8_t *)&head.record, sizeof(head.record) });
}

static uint64_t take(struct stream *stream)
{
        struct socket_source *source = source_of(stream);

        int r = client_read(client_of(stream), on_message);
        if (r < 0) {
                client_end(client_of(stream), r);
                return 0;
        }
        source->unread = r == 0 ? 0 : excess_u64(source->unread, (uint64_t)r);
        return (uint64_t)r;
}

static uint64_t rest(struct stream *stream, uint64_t now, enum progress progress)
{
        if (progress == PROGRESS_ROUND || (progress == PROGRESS_LAST && stream->observer))
                sd_event_source_set_enabled(client_of(stream)->peer.source, SD_EVENT_ON);
        return TIME_NEVER;
}

static bool has_news(const struct stream *stream)
{
        return peer_input_size(&client_of(stream)->peer) > 0;
}

static void free_source(struct stream *stream, bool handed_over)
{
        struct socket_source *source = source_of(stream);

        if (source->partial.size > 0 && source->partial_sequence >= stream->cursor.position) {
                stream->interrupted = !stream->observer;
                lose_unfinished(stream, buffer_bytes(&source->partial));
        }
        buffer_deinit(&source->partial);
        charge_deinit(&source->source.charge);
        free(source);
}

static const struct source_ops ops = { begin, peek, take, rest, has_news, .free = free_source };

int socket_source_attach(struct client *client)
{
        struct socket_source *source = malloc(sizeof(*source));

        if (!source)
                return client_fail(client, -ENOMEM, "the daemon is out of memory");
        *source = (struct socket_source){ .source = { .ops = &ops, .fd = -1 } };
        stream_attach_source(client->stream, &source->source);
        return 0;
}

void socket_source_wake(struct client *client)
{
        struct capture *capture = client->stream->capture;

        /* With no bytes to read, it has hung up or sent an empty message. Either is its end. */
        if (!has_news(client->stream)) {
                bool observer = client->stream->observer;

                take(client->stream);
                /* A record may have come just now. */
                if (observer)
                        capture_commit(capture);
                return;
        }
        sd_event_source_set_enabled(client->peer.source, SD_EVENT_OFF);
        capture_schedule(capture, 0);
}
