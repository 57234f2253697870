/* SPDX-License-Identifier: MIT */
/* Assembles the daemon from its parts. None of them knows this structure. */
#pragma once

#include "server/control/control.h"

struct server {
        struct daemon_status status;
        struct loop loop;
        struct timekeeper timekeeper;
        struct disk disk;
        struct captures captures;
        struct clients clients;
        struct controls controls;

        sd_event_source *tick;
        struct sync *shutdown;
        char status_line[128]; /* as systemd has it */
};

/* Logs. */
int server_new(const struct settings *settings, struct server **ret_server);
void server_free(struct server *server);
DEFINE_CLEANUP(struct server *, server_free)

/* Until SIGTERM or SIGINT, and then until what clients have sent is stored. */
int server_run(struct server *server);
