/* SPDX-License-Identifier: MIT */
#include "server/intake/client.h"

#include <inttypes.h>

#include "base/io.h"
#include "base/now.h"
#include "server/loop/closer.h"

static struct fd_name client_name(const struct client *client)
{
        struct fd_name name;

        snprintf(name.text, sizeof(name.text), CLIENT_PREFIX "%" PRIx64, client->peer.inode);
        return name;
}

void client_store(struct client *client)
{
        struct peer *peer = &client->peer;

        /* A dump is read without its connection, whose end has the client come back. */
        if (!peer->stored && client->lane != LANE_DUMP)
                peer->stored =
                        fdstore_add(&peer->loop->fdstore, peer->fd, client_name(client).text);
}

void client_free(struct client *client)
{
        struct clients *clients = client->clients;
        struct stream *stream = client->stream;
        struct loop *loop = client->peer.loop;

        TAILQ_REMOVE(stream ? &clients->attached : &clients->newcomers, client, link);
        if (stream) {
                if (client->lane == LANE_SOCKET)
                        stream_detach_source(stream, true);
                stream->connection = NULL;
                stream->last_active = now_ns(CLOCK_MONOTONIC);
                capture_schedule(stream->capture, 0);
        }
        if (client->peer.stored && !loop->stopping)
                fdstore_remove(&loop->fdstore, client_name(client).text);
        peer_deinit(&client->peer);
        free(client);
}

static void dismiss(struct connection *connection, int error, const char *why)
{
        struct wire_goodbye goodbye = { .type = WIRE_GOODBYE, .error = (uint32_t)-error };
        struct client *client = (struct client *)connection;

        if (why) {
                snprintf(goodbye.reason, sizeof(goodbye.reason), "%s", why);
                io_send(client->peer.fd, &goodbye,
                        offsetof(struct wire_goodbye, reason) + strlen(goodbye.reason) + 1, NULL,
                        0);
        }
        client_free(client);
}

static bool has_hung_up(const struct connection *connection)
{
        return peer_has_hung_up(&((const struct client *)connection)->peer);
}

int client_fail(struct client *client, int error, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(client->fault, sizeof(client->fault), format, arguments);
        va_end(arguments);
        return error;
}

void client_end(struct client *client, int error)
{
        struct log_subject subject = { client->peer.credentials.pid, client->peer.credentials.uid,
                                       client->stream ? client->stream->capture->identity.id
                                                      : NULL };

        /* The others are no one's fault, or have been logged once for all clients. */
        if (error != -EPIPE && error != -EAGAIN && error != -ESTALE &&
            error != client->clients->captures->journals.disk->write_error)
                loop_warn_about(client->peer.loop, &subject, "pid %d (uid %u) is cut off: %s",
                                subject.pid, subject.uid, client->fault);
        dismiss(&client->connection, error, error == -EPIPE ? NULL : client->fault);
}

struct client *client_new(struct clients *clients, int fd, bool restored,
                          sd_event_io_handler_t on_readable)
{
        struct client *client = malloc(sizeof(*client));
        struct loop *loop = clients->captures->loop;

        if (!client) {
                closer_close(loop->jobs, fd, -1, &(struct charge){ 0 });
                return NULL;
        }
        *client = (struct client){ .connection = { dismiss, has_hung_up }, .clients = clients };
        TAILQ_INSERT_TAIL(&clients->newcomers, client, link);

        int r = peer_init(&client->peer, loop, fd, RESOURCE_CONNECTIONS, on_readable, client);
        client->restored = client->peer.stored = restored;
        if (r >= 0)
                return client;

        if (r == -EDQUOT)
                client_fail(client, r, "its user has reached the limit of %" PRIu64 " connections",
                            loop->limits->connections_per_user);
        else
                client_fail(client, r, "cannot take a connection: %s", strerror(-r));
        client_end(client, r);
        return NULL;
}

void client_attach(struct client *client, struct stream *stream)
{
        struct capture *capture = stream->capture;
        bool counter_is_used = capture->identity.timeline == CLOCK_KIND_COUNTER ||
                               capture->journal.dump_clock == CLOCK_KIND_COUNTER;

        if (stream->connection)
                dismiss(stream->connection, -EAGAIN, "a newer connection has its stream");

        TAILQ_REMOVE(&client->clients->newcomers, client, link);
        TAILQ_INSERT_TAIL(&client->clients->attached, client, link);
        client->stream = stream;
        stream->connection = &client->connection;
        stream->cursor.connection = client->peer.inode;
        stream->stamp_clock = counter_is_used ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC;
        stream->last_active = now_ns(CLOCK_MONOTONIC);
}

int client_read(struct client *client,
                int (*handle)(struct client *client, uint32_t type, struct bytes message))
{
        struct bytes message;
        uint32_t type;

        int r = peer_peek(&client->peer, &message);
        if (r == -EAGAIN)
                return 0;
        if (r == -EMSGSIZE)
                return client_fail(client, r, "a message of more than 64 KiB");
        if (r == -ETOOMANYREFS)
                return client_fail(client, -EBADMSG, "unexpected descriptors");
        if (r < 0)
                return client_fail(client, r, "cannot receive: %s", strerror(-r));
        if (message.size < sizeof(type))
                return client_fail(client, -EBADMSG, "a message of %zu bytes", message.size);
        if (client->stream && client->peer.received_fd >= 0)
                return client_fail(client, -EBADMSG, "an unexpected descriptor");

        memcpy(&type, message.data, sizeof(type));
        r = handle(client, type, message);
        if (r == -ENOMSG)
                return client_fail(client, -EBADMSG, "an unexpected message of type %" PRIu32,
                                   type);
        if (r < 0)
                return r;
        peer_consume(&client->peer);
        return (int)message.size;
}
