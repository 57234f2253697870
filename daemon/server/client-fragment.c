/* SPDX-License-Identifier: MIT */
/* Records that come through the socket. */
#include <inttypes.h>

#include "server/client.h"
#include "server/stream.h"

static int store(struct client *client, uint64_t sequence, struct bytes record)
{
        struct stream *stream = client->stream;
        uint64_t expected = stream->cursor.position;
        const char *fault;

        /* It is sent again after a reconnection, and we have it. */
        if (sequence < expected)
                return 0;
        if (sequence > expected)
                stream_discard(stream, LOSS_INTERRUPTED, min_u64(sequence - expected, UINT32_MAX),
                               -EPIPE);

        stream->cursor.position = sequence + 1;
        stream->interrupted = false;
        stream->dirty = true;
        int r = stream_store(stream, record, &fault);
        capture_commit(stream->capture);
        return r < 0 ? client_fail(client, r, "a record with %s", fault) : 0;
}

static int begin_partial(struct client *client, uint64_t sequence, uint32_t size)
{
        struct server *server = client->peer.server;
        uint64_t limit = server->settings.limits.fragments_per_user;

        client->partial_sequence = sequence;
        int r = charge_init(&client->partial_charge, &server->users, client->peer.credentials.uid,
                            RESOURCE_FRAGMENT_BYTES, size, limit);
        if (r < 0)
                return client_fail(client, r,
                                   "its user's unfinished records would pass the limit of %" PRIu64
                                   " bytes",
                                   limit);
        return 0;
}

static int add_to_partial(struct client *client, struct bytes data)
{
        uint64_t size = client->partial_charge.amount;

        if (data.size > size - client->partial.size)
                return client_fail(client, -EBADMSG, "fragments that exceed their record");
        buffer_append(&client->partial, data.data, data.size);
        if (client->partial.failed)
                return client_fail(client, -ENOMEM, "the daemon is out of memory");
        if (client->partial.size < size)
                return 0;

        int r = store(client, client->partial_sequence,
                      (struct bytes){ client->partial.data, size });
        buffer_deinit(&client->partial);
        charge_deinit(&client->partial_charge);
        return r;
}

int client_on_fragment(struct client *client, struct bytes message)
{
        struct wire_fragment fragment;
        struct wire_record header;

        if (!bytes_read(&message, &fragment, sizeof(fragment)))
                return client_fail(client, -EBADMSG, "a fragment that is cut short");
        if (client->restored && fragment.offset > 0 && client->partial.size == 0) {
                client->stream->interrupted = true;
                return client_fail(client, -EAGAIN,
                                   "the daemon was restarted within a record; connect again");
        }
        if (fragment.offset != client->partial.size ||
            (fragment.offset > 0 && fragment.sequence != client->partial_sequence))
                return client_fail(client, -EBADMSG, "fragments out of order");
        if (fragment.offset > 0)
                return add_to_partial(client, message);

        struct bytes front = message;
        if (!bytes_read(&front, &header, sizeof(header)))
                return client_fail(client, -EBADMSG, "a first fragment without a record's header");
        if (header.size > WIRE_RECORD_MAX)
                return client_fail(client, -EMSGSIZE,
                                   "a record of %" PRIu32 " bytes, past the limit of 64 MiB",
                                   header.size);
        if (header.size <= message.size)
                return store(client, fragment.sequence, message);

        int r = begin_partial(client, fragment.sequence, header.size);
        return r < 0 ? r : add_to_partial(client, message);
}
