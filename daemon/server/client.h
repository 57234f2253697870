/* SPDX-License-Identifier: MIT */
/* A connection on the client socket, as docs/protocol.md specifies it. */
#pragma once

#include "server/peer.h"
#include "server/server.h"

enum lane {
        LANE_SOCKET,
        LANE_RING,
        LANE_DUMP,
};

struct client {
        struct peer peer;
        TAILQ_ENTRY(client) link;
        struct stream *stream; /* NULL until it has said hello */
        enum lane lane;        /* of its records */
        bool restored;         /* an earlier daemon accepted it */

        uint64_t backlog;      /* the unread bytes of those that waited... */
        uint64_t backlog_time; /* ...at this CLOCK_MONOTONIC time */

        struct buffer partial; /* a record that has come in part */
        uint64_t partial_sequence;
        struct charge partial_charge;

        char fault[sizeof(((struct wire_goodbye *)0)->reason)];
};

/* For the listener; `userdata` is the server. */
void client_accept(void *userdata, int fd);
void client_free(struct client *client);

/* For a connection that systemd kept. It gets its stream back if that is still there. */
void client_restore(struct server *server, int fd);
void client_attach(struct client *client, struct stream *stream);

/* Tells the client why, and frees it. */
void client_dismiss(struct client *client, int error, const char *format, ...) PRINTF(3, 4);

/* The same at the end of its capture, once all that it sent is stored. False: call it again. */
bool client_drain_and_dismiss(struct client *client);

/* Reads on, if it had to wait for its capture. */
void client_resume(struct client *client);

static inline bool client_has_input(const struct client *client)
{
        return peer_input_size(&client->peer) > 0;
}

/* Reads each hello that has been sent by now. Not to be called with a batch under way. */
void clients_admit_waiting(struct server *server);
void clients_free(struct server *server);

/*
 * The handlers of messages. On failure the connection ends, for the reason that client_fail() has
 * noted; it returns `error`.
 */
int client_fail(struct client *client, int error, const char *format, ...) PRINTF(3, 4);
int client_on_hello(struct client *client, struct bytes message);
int client_on_fragment(struct client *client, struct bytes message);
