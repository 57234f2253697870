/* SPDX-License-Identifier: MIT */
#include "server/client.h"

#include <inttypes.h>

#include "base/now.h"
#include "server/closer.h"
#include "server/credentials.h"
#include "server/stream.h"
#include "server/turn.h"

#define MESSAGES_PER_TURN 32
#define HELLO_TIMEOUT_S 5

void client_free(struct client *client)
{
        struct server *server = client->peer.server;
        struct stream *stream = client->stream;

        TAILQ_REMOVE(stream ? &server->clients : &server->newcomers, client, link);
        if (stream) {
                stream->client = NULL;
                stream->interrupted |= client->partial.size > 0 &&
                                       client->partial_sequence >= stream->cursor.position;
                stream->last_active = now_ns(CLOCK_MONOTONIC);
                turn_schedule(stream->capture);
        }
        manager_drop_client(client);
        peer_deinit(&client->peer);
        buffer_deinit(&client->partial);
        charge_deinit(&client->partial_charge);
        free(client);
}

static void say_goodbye(struct client *client, int error)
{
        struct wire_goodbye goodbye = { .type = WIRE_GOODBYE, .error = (uint32_t)-error };

        memcpy(goodbye.reason, client->fault, sizeof(goodbye.reason));
        peer_send(&client->peer, &goodbye,
                  offsetof(struct wire_goodbye, reason) + strlen(goodbye.reason) + 1, NULL, 0);
        client_free(client);
}

int client_fail(struct client *client, int error, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(client->fault, sizeof(client->fault), format, arguments);
        va_end(arguments);
        return error;
}

void client_dismiss(struct client *client, int error, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(client->fault, sizeof(client->fault), format, arguments);
        va_end(arguments);
        say_goodbye(client, error);
}

static void end_connection(struct client *client, int error)
{
        struct server *server = client->peer.server;
        /* These are no one's fault, or have been logged once for all clients. */
        bool routine = error == -EAGAIN || error == -ESTALE || error == server->storage_error;

        if (error == -EPIPE) {
                client_free(client);
                return;
        }

        struct log_subject subject = { client->peer.credentials.pid, client->peer.credentials.uid,
                                       client->stream ? client->stream->capture->identity.id
                                                      : NULL };
        if (!routine)
                server_warn_about(server, &subject, "pid %d (uid %u) is cut off: %s", subject.pid,
                                  subject.uid, client->fault);
        say_goodbye(client, error);
}

static int on_flush(struct client *client)
{
        const struct stream *stream = client->stream;
        struct wire_flushed flushed = {
                .type = WIRE_FLUSHED,
                .error = (uint32_t)-stream->discard_error,
                .position = stream->cursor.position,
                .discarded = stream->discarded,
        };

        /* One that has hung up may have sent more records after this. */
        if (peer_send(&client->peer, &flushed, sizeof(flushed), NULL, 0) == -EAGAIN)
                return client_fail(client, -ENOBUFS, "it does not read the daemon's replies");
        return 0;
}

static int dispatch(struct client *client, struct bytes message)
{
        struct bytes front = message;
        uint32_t type;

        if (!bytes_read(&front, &type, sizeof(type)))
                return client_fail(client, -EBADMSG, "a message of %zu bytes", message.size);
        if (!client->stream && client->restored && type != WIRE_HELLO)
                return client_fail(client, -EAGAIN, "the daemon was restarted; connect again");
        if (!client->stream)
                return type == WIRE_HELLO
                               ? client_on_hello(client, message)
                               : client_fail(client, -EBADMSG, "its first message is no hello");
        if (client->peer.received_fd >= 0)
                return client_fail(client, -EBADMSG, "an unexpected descriptor");

        if (type == WIRE_WAKE && client->lane != LANE_SOCKET) {
                turn_schedule(client->stream->capture);
                return 0;
        }
        if (type == WIRE_FRAGMENT && client->lane == LANE_SOCKET)
                return client_on_fragment(client, message);
        if (client->partial.size > 0)
                return client_fail(client, -EBADMSG,
                                   "a record with fewer bytes than its size says");
        if (type == WIRE_FLUSH && client->lane == LANE_SOCKET)
                return on_flush(client);
        return client_fail(client, -EBADMSG, "an unexpected message of type %" PRIu32, type);
}

/* A busy client's socket is never empty, so its progress is told by one backlog after another. */
static void note_progress(struct client *client, size_t consumed)
{
        client->backlog = excess_u64(client->backlog, consumed);
        if (client->backlog > 0)
                return;

        client->stream->caught_up = max_u64(client->stream->caught_up, client->backlog_time);
        client->backlog_time = now_ns(CLOCK_MONOTONIC);
        client->backlog = peer_input_size(&client->peer);
}

/* Returns 1 after a message, and 0 if there is none. */
static int read_message(struct client *client)
{
        struct bytes message;

        int r = peer_peek(&client->peer, &message);
        if (r == -EAGAIN)
                return 0;
        if (r == -EMSGSIZE)
                return client_fail(client, r, "a message of more than 64 KiB");
        if (r == -ETOOMANYREFS)
                return client_fail(client, -EBADMSG, "unexpected descriptors");
        if (r < 0)
                return client_fail(client, r, "cannot receive: %s", strerror(-r));

        r = dispatch(client, message);
        if (r < 0)
                return r;
        peer_consume(&client->peer);
        if (client->stream && client->lane == LANE_SOCKET)
                note_progress(client, message.size);
        return 1;
}

static bool must_wait(const struct client *client)
{
        return client->stream && client->lane == LANE_SOCKET &&
               client->stream->capture->inheritance;
}

/* Returns false if that was the end of the client. */
static bool read_messages(struct client *client, size_t limit)
{
        uint64_t began = now_ns(CLOCK_MONOTONIC);
        int r = 1;

        /* This may dismiss the client, but cannot free the stream. */
        if (client->stream && client->lane == LANE_SOCKET) {
                const struct stream *stream = client->stream;

                credentials_check(stream->capture);
                if (!stream->client)
                        return false;
        }

        for (size_t i = 0; i < limit && r > 0 && !must_wait(client); i++) {
                r = read_message(client);
                if (now_ns(CLOCK_MONOTONIC) - began > TURN_TIME)
                        break;
        }

        if (r < 0)
                end_connection(client, r);
        else if (must_wait(client))
                sd_event_source_set_enabled(client->peer.source, SD_EVENT_OFF);
        return r >= 0;
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        read_messages(userdata, MESSAGES_PER_TURN);
        return 0;
}

void client_resume(struct client *client)
{
        sd_event_source_set_enabled(client->peer.source, SD_EVENT_ON);
}

bool client_drain_and_dismiss(struct client *client)
{
        /* Nothing more can be queued now, so the socket's buffer bounds the work. */
        shutdown(client->peer.fd, SHUT_RD);
        if (client->lane == LANE_SOCKET && client_has_input(client))
                return !read_messages(client, MESSAGES_PER_TURN);
        client_dismiss(client, -EAGAIN, "the capture has ended; connect again");
        return true;
}

static struct client *client_new(struct server *server, int fd, bool restored)
{
        struct client *client = calloc(1, sizeof(*client));

        if (!client) {
                closer_close(server->jobs, fd, -1, &(struct charge){ 0 });
                return NULL;
        }
        TAILQ_INSERT_TAIL(&server->newcomers, client, link);

        int r = peer_init(&client->peer, server, fd, RESOURCE_CONNECTIONS, on_readable, client);
        client->restored = client->peer.stored = restored;
        if (r >= 0)
                return client;

        if (r == -EDQUOT)
                client_fail(client, r, "its user has reached the limit of %" PRIu64 " connections",
                            server->settings.limits.connections_per_user);
        else
                client_fail(client, r, "cannot take a connection: %s", strerror(-r));
        end_connection(client, r);
        return NULL;
}

void client_accept(void *userdata, int fd)
{
        struct client *client = client_new(userdata, fd, false);

        if (client && read_messages(client, 1))
                manager_keep_client(client);
}

void client_restore(struct server *server, int fd)
{
        struct client *client = client_new(server, fd, true);
        uint32_t type = 0;
        struct stream *stream;

        /* The last daemon may have died before it could answer a hello. */
        if (!client || (recv(fd, &type, sizeof(type), MSG_PEEK) > 0 && type == WIRE_HELLO))
                return;

        for (struct capture *capture = capture_first_of(server, client->peer.credentials.pid);
             capture; capture = capture_next_of(capture)) {
                TAILQ_FOREACH(stream, &capture->streams, link) {
                        if (stream->cursor.connection == client->peer.inode && !stream->client &&
                            capture->identity.uid == client->peer.credentials.uid &&
                            stream->open == stream_has_ring(stream)) {
                                client->lane = stream->open ? LANE_RING : LANE_SOCKET;
                                client_attach(client, stream);
                                return;
                        }
                }
        }
}

void clients_admit_waiting(struct server *server)
{
        uint64_t now = now_ns(CLOCK_MONOTONIC);
        struct client *client, *next;

        TAILQ_FOREACH_SAFE(client, &server->newcomers, link, next)
                if (read_messages(client, 1) && !client->stream &&
                    now - client->peer.connected > HELLO_TIMEOUT_S * NS_PER_S)
                        end_connection(client,
                                       client_fail(client, -ETIMEDOUT, "no hello within %d seconds",
                                                   HELLO_TIMEOUT_S));
        listener_accept_all(&server->client_listener);
}

void clients_free(struct server *server)
{
        struct client *client, *next;

        TAILQ_FOREACH_SAFE(client, &server->newcomers, link, next)
                client_free(client);
        TAILQ_FOREACH_SAFE(client, &server->clients, link, next)
                client_free(client);
}
