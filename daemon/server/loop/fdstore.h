/* SPDX-License-Identifier: MIT */
/*
 * What systemd holds for the daemon: its listening sockets, and a copy of each connection, ring and
 * followed dump. With those a new daemon goes on where the last one stopped, even for a process
 * that is gone by then. Without systemd, all of this does nothing.
 */
#pragma once

#include <stdbool.h>

#include "base/macro.h"

/* Each is a message to PID 1, which no user should be able to keep busy through us. */
#define FDSTORE_BUDGET_PER_TICK 500

struct fdstore {
        char **names; /* of the descriptors that were passed, until they are all taken */
        int n_passed;
        bool available;
        unsigned n_stored;
        bool was_full;
        unsigned budget; /* descriptors that may still be stored; for the owner to renew */
};

struct fd_name {
        char text[64];
};

/* Logs. */
int fdstore_init(struct fdstore *store);
void fdstore_deinit(struct fdstore *store);

/* The passed socket of that name, or -1. */
int fdstore_take_listener(struct fdstore *store, const char *name);

/* Returns whether systemd has a copy now. */
bool fdstore_add(struct fdstore *store, int fd, const char *name);
void fdstore_remove(struct fdstore *store, const char *name);
