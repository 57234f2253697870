/* SPDX-License-Identifier: MIT */
/*
 * An accepted socket with a stranger at its other end. A message is first peeked at, and consumed
 * only if it is welcome: so a crash cannot lose it, and no descriptor in it is ever released here.
 */
#pragma once

#include <sys/socket.h>
#include <systemd/sd-event.h>

#include "base/bytes.h"
#include "server/loop/loop.h"

struct peer {
        struct loop *loop;
        int fd;
        int received_fd; /* from the message peeked at; take it, or end the connection */
        uint64_t inode;  /* tells the connection to a later daemon */
        bool stored;     /* systemd has a copy */
        struct ucred credentials;
        uint64_t connected; /* CLOCK_MONOTONIC */
        sd_event_source *source;
        struct charge charge;
};

/* Takes `fd`, and needs peer_deinit() even after failing. -EDQUOT: too many connections. */
int peer_init(struct peer *peer, struct loop *loop, int fd, enum resource resource,
              sd_event_io_handler_t on_readable, void *userdata);
void peer_deinit(struct peer *peer);

/*
 * The message lasts until the next peek at any peer. Fails with -EAGAIN if there is none, -EPIPE at
 * the end, -EMSGSIZE, and -ETOOMANYREFS for more than one descriptor.
 */
int peer_peek(struct peer *peer, struct bytes *ret_message);
void peer_consume(struct peer *peer);

/* From now on the connection counts against this user. Fails as peer_init() does. */
int peer_charge(struct peer *peer, uid_t uid);

bool peer_has_hung_up(const struct peer *peer);

/* Of all the messages that wait. */
size_t peer_input_size(const struct peer *peer);
