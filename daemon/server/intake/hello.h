/* SPDX-License-Identifier: MIT */
/* The handshake. */
#pragma once

#include "server/intake/client.h"

/* Gives the client its stream and the stream its source, and answers. Fails with client_fail(). */
int hello_take(struct client *client, struct bytes message);
