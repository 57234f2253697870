/* SPDX-License-Identifier: MIT */
#include "server/sync.h"

#include "base/now.h"
#include "server/client.h"
#include "server/marker.h"
#include "server/turn.h"

#define TIMEOUT (2 * NS_PER_S)
#define POLL_US 1000

struct sync {
        struct server *server;
        const struct peer *asker;
        sync_handler done;
        void *userdata;
        sd_event_source *source;
        uint64_t began;
        uint64_t ticket;
        uint64_t horizon; /* 0 until the tracker has handed everything over */
};

static bool is_awaited(const struct sync *sync, const struct capture *capture)
{
        return !sync->asker || place_may_read(&sync->server->place, sync->asker->fd,
                                              &sync->asker->credentials, &capture->identity);
}

static bool is_reached(struct sync *sync)
{
        struct server *server = sync->server;
        struct capture *capture;
        bool reached = true;

        if (server->tracker_synced < sync->ticket)
                return false;
        if (sync->horizon == 0) {
                TAILQ_FOREACH(capture, &server->captures, link)
                        marker_check_exec(capture);
                sync->horizon = now_ns(CLOCK_MONOTONIC);
        }
        TAILQ_FOREACH(capture, &server->captures, link)
                if (!turn_catch_up(capture, sync->horizon) && is_awaited(sync, capture))
                        reached = false;
        return reached;
}

static int on_poll(sd_event_source *source, uint64_t time, void *userdata)
{
        struct sync *sync = userdata;
        uint64_t elapsed = now_ns(CLOCK_MONOTONIC) - sync->began;
        bool reached = is_reached(sync);

        if (reached || elapsed > TIMEOUT) {
                sync->done(sync->userdata, reached);
                return 0;
        }
        sd_event_source_set_time_relative(source, POLL_US + elapsed / NS_PER_US / 8);
        return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

int sync_new(struct server *server, const struct peer *asker, sync_handler done, void *userdata,
             struct sync **ret_sync)
{
        CLEANUP(freep) struct sync *sync = malloc(sizeof(*sync));

        if (!sync)
                return -ENOMEM;

        clients_admit_waiting(server);
        *sync = (struct sync){
                .server = server,
                .asker = asker,
                .done = done,
                .userdata = userdata,
                .began = now_ns(CLOCK_MONOTONIC),
                .ticket = server->tracker ? tracker_sync(server->tracker) : 0,
        };

        /* As a timer, it comes after the exits and hang-ups that already wait in the loop. */
        int r = sd_event_add_time_relative(server->event, &sync->source, CLOCK_MONOTONIC,
                                           POLL_US / 4, 1, on_poll, sync);
        if (r < 0)
                return r;
        *ret_sync = STEAL(sync);
        return 0;
}

void sync_free(struct sync *sync)
{
        if (sync)
                sd_event_source_disable_unref(sync->source);
        free(sync);
}
