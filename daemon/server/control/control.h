/* SPDX-License-Identifier: MIT */
/* The control socket and its connections, as docs/internals/control.md specifies them. */
#pragma once

#include "server/control/report.h"

struct controls {
        const struct daemon_status *daemon;
        struct clients *clients;
        struct listener listener;
        TAILQ_HEAD(, control) all;
};

/* Logs. `passed_fd` is as for listener_init(). */
int controls_init(struct controls *controls, const struct daemon_status *daemon,
                  struct clients *clients, int passed_fd);

/* Frees the connections. The listener stays. */
void controls_free(struct controls *controls);

/* Drops the connections that never speak. */
void controls_tick(struct controls *controls);
