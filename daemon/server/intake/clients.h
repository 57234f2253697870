/* SPDX-License-Identifier: MIT */
/* The client socket, and all its connections. */
#pragma once

#include "server/intake/client.h"

/* Logs. `passed_fd` and `path` are as for listener_init(). */
int clients_init(struct clients *clients, struct captures *captures, int passed_fd,
                 const char *path);

/* Frees the connections. The listener stays. */
void clients_free(struct clients *clients);

/* For the listener; `userdata` is the clients. */
void clients_accept(void *userdata, int fd);

/* Reads each hello that has been sent by now. Not to be called with a batch under way. */
void clients_admit_waiting(struct clients *clients);

/* The same for one process, with bounded work for others that have yet to be accepted. */
void clients_admit_from(struct clients *clients, pid_t pid);

/* Takes up the connections, rings and dumps that systemd kept, once the captures are back. */
void clients_restore(struct clients *clients);

/* Gives systemd those that it lacks, as far as the budget goes. */
void clients_store(struct clients *clients);
