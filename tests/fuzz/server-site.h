/* SPDX-License-Identifier: MIT */
/* A whole server inside a fuzz target. */
#pragma once

#include "server/server.h"

/* Started at the first call. */
struct server *fuzz_server(void);

/* Returns the client's end of a new connection. */
int fuzz_connect(struct server *server);

/* Runs the loop until nothing is due. */
void fuzz_settle(struct server *server);

/* What it has stored must be readable. Removes that, with all clients. */
void fuzz_check_and_empty(struct server *server);
