/* SPDX-License-Identifier: MIT */
#include "server/intake/clients.h"

#include <limits.h>
#include <systemd/sd-daemon.h>

#include "base/now.h"
#include "base/text.h"
#include "server/capture/marker.h"
#include "server/intake/follower.h"
#include "server/intake/hello.h"
#include "server/intake/ring-source.h"
#include "server/intake/ring.h"
#include "server/intake/socket-source.h"
#include "server/loop/closer.h"

#define MESSAGES_PER_WAKE 32
#define HELLO_TIMEOUT_S 5

static int on_message(struct client *client, uint32_t type, struct bytes message)
{
        if (client->stream && type != WIRE_WAKE)
                return -ENOMSG;
        if (client->stream) {
                /* It has dealt with the welcome, so the marker is in no message any more. */
                if (client->lane == LANE_DUMP)
                        marker_notice(client->stream->capture);
                capture_schedule(client->stream->capture, 0);
                return 0;
        }

        if (type == WIRE_HELLO)
                return hello_take(client, message);
        return client->restored
                       ? client_fail(client, -EAGAIN, "the daemon was restarted; connect again")
                       : client_fail(client, -EBADMSG, "its first message is no hello");
}

/* Returns the message's size; 0 if there is none, and less if that was the end of the client. */
static int read_message(struct client *client)
{
        int r = client_read(client, on_message);
        if (r < 0)
                client_end(client, r);
        return r;
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        struct client *client = userdata;

        for (unsigned i = 0; i < MESSAGES_PER_WAKE; i++) {
                if (client->stream && client->lane == LANE_SOCKET) {
                        socket_source_wake(client);
                        break;
                }
                if (read_message(client) <= 0)
                        break;
        }
        return 0;
}

void clients_accept(void *userdata, int fd)
{
        struct client *client = client_new(userdata, fd, false, on_readable);

        if (client && read_message(client) >= 0)
                client_store(client);
}

int clients_init(struct clients *clients, struct captures *captures, int passed_fd,
                 const char *path)
{
        clients->captures = captures;
        TAILQ_INIT(&clients->newcomers);
        TAILQ_INIT(&clients->attached);
        return listener_init(&clients->listener, captures->loop->event, passed_fd, path,
                             clients_accept, clients);
}

void clients_free(struct clients *clients)
{
        struct client *client, *next;

        TAILQ_FOREACH_SAFE(client, &clients->newcomers, link, next)
                client_free(client);
        TAILQ_FOREACH_SAFE(client, &clients->attached, link, next)
                client_free(client);
}

void clients_admit_waiting(struct clients *clients)
{
        uint64_t now = now_ns(CLOCK_MONOTONIC);
        struct client *client, *next;

        TAILQ_FOREACH_SAFE(client, &clients->newcomers, link, next)
                if (read_message(client) == 0 &&
                    now - client->peer.connected > HELLO_TIMEOUT_S * NS_PER_S)
                        client_end(client,
                                   client_fail(client, -ETIMEDOUT, "no hello within %d seconds",
                                               HELLO_TIMEOUT_S));
        listener_accept_all(&clients->listener);
}

void clients_admit_from(struct clients *clients, pid_t pid)
{
        struct client *client, *next;

        TAILQ_FOREACH_SAFE(client, &clients->newcomers, link, next)
                if (client->peer.credentials.pid == pid)
                        read_message(client);
        listener_accept_some(&clients->listener);
}

static struct stream *find_sourceless(struct captures *captures, pid_t pid, uint64_t id)
{
        struct stream *found = NULL;

        for (struct capture *capture = capture_first_of(captures, pid); capture;
             capture = capture_next_of(capture)) {
                struct stream *stream = stream_find(capture, id);

                if (stream && stream->open && !stream->source &&
                    (!found || capture->identity.begin > found->capture->identity.begin))
                        found = stream;
        }
        return found;
}

static bool restore_source(struct captures *captures, int fd, char *numbers)
{
        pid_t pid = (pid_t)(strtoul(numbers, &numbers, 16) & INT_MAX);
        uint64_t id = *numbers == '-' ? strtoull(numbers + 1, &numbers, 16) : 0;
        uint32_t size = *numbers == '-' ? (uint32_t)strtoul(numbers + 1, NULL, 16) : 0;
        struct stream *stream = find_sourceless(captures, pid, id);

        if (!stream ||
            (size == 0 ? follower_check(fd) || follower_attach(stream, &fd) < 0
                       : ring_check(fd, size) || ring_source_attach(stream, &fd, size) < 0))
                return false;

        stream->source->stored = true;
        if (marker_is_gone(stream->capture))
                capture_end(stream->capture, END_EXEC, capture_now(stream->capture));
        return true;
}

static struct stream *find_former_stream(const struct client *client)
{
        struct stream *stream;

        for (struct capture *capture =
                     capture_first_of(client->clients->captures, client->peer.credentials.pid);
             capture; capture = capture_next_of(capture))
                TAILQ_FOREACH(stream, &capture->streams, link)
                        if (stream->cursor.connection == client->peer.inode &&
                            !stream->connection && !stream->observer &&
                            capture->identity.uid == client->peer.credentials.uid &&
                            stream->open == stream_has_memfd(stream))
                                return stream;
        return NULL;
}

static void restore_client(struct clients *clients, int fd)
{
        struct client *client = client_new(clients, fd, true, on_readable);
        struct stream *stream;
        uint32_t type = 0;

        /* The last daemon may have died before it could answer a hello. */
        if (!client || (recv(fd, &type, sizeof(type), MSG_PEEK) > 0 && type == WIRE_HELLO) ||
            !(stream = find_former_stream(client)))
                return;

        client->lane = !stream->open              ? LANE_SOCKET
                       : stream->source->size > 0 ? LANE_RING
                                                  : LANE_DUMP;
        client_attach(client, stream);
        if (client->lane == LANE_SOCKET && socket_source_attach(client) < 0)
                client_end(client, -ENOMEM);
}

void clients_restore(struct clients *clients)
{
        struct loop *loop = clients->captures->loop;
        struct fdstore *store = &loop->fdstore;

        for (int i = 0; i < store->n_passed; i++) {
                char *name = store->names[i];
                int fd = SD_LISTEN_FDS_START + i;

                if (!name || text_has_prefix(name, CLIENT_PREFIX) ||
                    (text_has_prefix(name, STREAM_SOURCE_PREFIX) &&
                     restore_source(clients->captures, fd, name + strlen(STREAM_SOURCE_PREFIX))))
                        continue;
                fdstore_remove(store, name);
                closer_close(loop->jobs, fd, -1, &(struct charge){ 0 });
        }

        /* After the rings, which tell a connection what kind it is. */
        for (int i = 0; i < store->n_passed; i++)
                if (text_has_prefix(store->names[i], CLIENT_PREFIX))
                        restore_client(clients, SD_LISTEN_FDS_START + i);
        fdstore_deinit(store);
}

void clients_store(struct clients *clients)
{
        struct capture *capture;
        struct stream *stream;
        struct client *client;

        TAILQ_FOREACH(capture, &clients->captures->all, link)
                TAILQ_FOREACH(stream, &capture->streams, link)
                        stream_store_source(stream);
        TAILQ_FOREACH(client, &clients->attached, link)
                client_store(client);
        TAILQ_FOREACH(client, &clients->newcomers, link)
                client_store(client);
}
