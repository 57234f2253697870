/* SPDX-License-Identifier: MIT */
/* A connection as the source of its own stream, whose records come in fragments. */
#pragma once

#include "server/intake/client.h"

/* For a client that has its stream. */
int socket_source_attach(struct client *client);

/* When its socket is readable. It may free the client. */
void socket_source_wake(struct client *client);
