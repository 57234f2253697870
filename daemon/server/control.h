/* SPDX-License-Identifier: MIT */
/* A connection on the control socket, as docs/control.md specifies it. */
#pragma once

#include "server/server.h"

/* For the listener; `userdata` is the server. */
void control_accept(void *userdata, int fd);

/* Drops the connections that never speak. */
void controls_tick(struct server *server);
void controls_free(struct server *server);
