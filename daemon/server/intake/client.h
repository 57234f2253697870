/* SPDX-License-Identifier: MIT */
/* A connection on the client socket, as docs/reference/protocol.md specifies it. */
#pragma once

#include "server/capture/stream.h"
#include "server/loop/listener.h"
#include "server/loop/peer.h"
#include "wire.h"

#define CLIENT_PREFIX "connection-" /* in systemd's store */

TAILQ_HEAD(client_list, client);

struct clients {
        struct captures *captures;
        struct listener listener;
        struct client_list newcomers; /* yet to say hello */
        struct client_list attached;
};

enum lane {
        LANE_SOCKET,
        LANE_RING,
        LANE_DUMP,
};

struct client {
        struct connection connection;
        struct clients *clients;
        TAILQ_ENTRY(client) link;
        struct peer peer;
        struct stream *stream; /* NULL until it has said hello */
        enum lane lane;        /* of its records */
        bool restored;         /* an earlier daemon accepted it */
        char fault[sizeof(((struct wire_goodbye *)0)->reason)];
};

/* Takes `fd`. NULL if it was turned away. */
struct client *client_new(struct clients *clients, int fd, bool restored,
                          sd_event_io_handler_t on_readable);
void client_free(struct client *client);

/* Gives systemd a copy of the connection, if it lacks one. */
void client_store(struct client *client);

/* Takes the stream from any other connection. */
void client_attach(struct client *client, struct stream *stream);

/* Notes why the connection is to end, and returns `error`. */
int client_fail(struct client *client, int error, const char *format, ...) PRINTF(3, 4);

/* Ends it for that reason. With -EPIPE, the client has hung up. */
void client_end(struct client *client, int error);

/*
 * Gives the next message to `handle`, and takes it off the socket if that succeeds. Returns its
 * size, or 0 if there is none. The handler fails through client_fail(), or with -ENOMSG for a type
 * that it does not expect.
 */
int client_read(struct client *client,
                int (*handle)(struct client *client, uint32_t type, struct bytes message));
