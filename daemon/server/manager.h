/* SPDX-License-Identifier: MIT */
/*
 * What systemd holds for the daemon: its listening sockets, and a copy of each connection and ring.
 * With those a new daemon goes on where the last one stopped, even for a process that is gone by
 * then. Without systemd, all of this does nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct client;
struct server;
struct stream;

struct manager {
        char **names; /* of the descriptors that were passed, until they are all taken */
        int n_passed;
        bool has_store;
        unsigned n_stored;
        bool was_full;
        unsigned budget; /* descriptors that may be stored before the next tick */
        char status[128];
};

/* Logs. */
int manager_init(struct manager *manager);
void manager_deinit(struct manager *manager);

/* The passed socket of that name, or -1. */
int manager_take_listener(struct manager *manager, const char *name);

/* Takes up the stored rings and connections, once the captures are back. */
void manager_restore(struct server *server);

void manager_keep_client(struct client *client);
void manager_keep_source(struct stream *stream);

/* Once the server is stopping, these leave it in the store. */
void manager_drop_client(struct client *client);
void manager_drop_source(struct stream *stream);

/* Stores what a flood of connections has kept waiting, and updates the status line. */
void manager_tick(struct server *server);

/* Stores all that is waiting, however much. */
void manager_hand_over(struct server *server);
