/* SPDX-License-Identifier: MIT */
/* All of the daemon's state. One thread owns it; jobs get copies of what they need. */
#pragma once

#include "base/log.h"
#include "server/disk.h"
#include "server/listener.h"
#include "server/manager.h"
#include "server/place.h"
#include "server/settings.h"
#include "server/timekeeper.h"
#include "server/user.h"
#include "store/perfclock.h"
#include "store/writer.h"
#include "wire.h"

#define SERVER_PID_BUCKETS 1024

TAILQ_HEAD(capture_list, capture);
TAILQ_HEAD(client_list, client);

struct server {
        struct settings settings;
        bool config_is_wrong; /* the latest reload failed */
        struct manager manager;
        sd_event *event;
        sd_event_source *tick;
        struct jobs *jobs;
        struct users users;
        struct place place;
        struct disk disk;
        struct timekeeper timekeeper;
        struct perf_clock perf_clock;
        struct anchor probed_anchor; /* from before the start, for when that clock is refused */
        struct log_limit log_limit;

        struct tracker *tracker; /* NULL if it is off or was refused */
        char tracker_reason[256];
        uint64_t tracker_synced; /* the latest ticket that came back */

        struct listener client_listener;
        struct listener control_listener;
        struct client_list newcomers; /* yet to say hello */
        struct client_list clients;
        TAILQ_HEAD(, control) controls;
        struct sync *shutdown;
        bool stopping; /* what is freed now is left for the next daemon */

        struct capture_list captures;
        LIST_HEAD(, capture) captures_by_pid[SERVER_PID_BUCKETS];

        uint64_t records_stored;
        struct losses losses;
        int storage_error; /* of the latest write or creation, if that failed */

        /* Shared by all captures and peers, which use them only within a turn. */
        struct batch batch;
        uint8_t message[WIRE_MESSAGE_MAX];
};

/* Logs. */
int server_new(const struct settings *settings, struct server **ret_server);
void server_free(struct server *server);
DEFINE_CLEANUP(struct server *, server_free)

/* Until SIGTERM or SIGINT, and then until what clients have sent is stored. */
int server_run(struct server *server);

/* Logs when storing begins to fail, and when it works again. */
void server_note_storage(struct server *server, int error);

/* For messages that a client can cause. `subject` may be NULL. */
#define server_warn_about(server, subject, ...)                                                    \
        do {                                                                                       \
                if (log_limit_allows(&(server)->log_limit))                                        \
                        log_about(subject, LOG_WARNING, __VA_ARGS__);                              \
        } while (0)

#define server_warn(server, ...) server_warn_about(server, NULL, __VA_ARGS__)
