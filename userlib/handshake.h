/* SPDX-License-Identifier: MIT */
/* The messages that begin a connection, for the library and for the preload adapter. */
#pragma once

#include <sys/un.h>

#include "system.h"

#define WELCOME_FDS_MAX 3

struct reply {
        union {
                uint32_t type;
                struct wire_welcome welcome;
                struct wire_goodbye goodbye;
        };
        int fds[WELCOME_FDS_MAX];
        size_t n_fds;
};

/* `path` may be NULL. On failure the address is still fit to be shown. */
int hello_find_address(const char *path, struct sockaddr_un *ret_address);

/* What the environment asks for, or 0. */
uint8_t hello_choose_dump_clock(void);

struct wire_hello hello_make(uint32_t flags, uint64_t stream, enum wire_clock clock);

/* `attached_fd` may be -1. */
int hello_send(const struct wire_hello *hello, int socket_fd, int attached_fd);

/* Never waits. Returns the size, which is 0 once the daemon has hung up. */
ssize_t reply_receive(struct reply *reply, int socket_fd);
void reply_deinit(struct reply *reply);

/* Profilers find a dump only through an executable mapping of it, so these stay for good. */
int reply_map_markers(const struct reply *reply);
