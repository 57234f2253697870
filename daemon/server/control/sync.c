/* SPDX-License-Identifier: MIT */
#include "server/control/sync.h"

#include "base/now.h"
#include "server/capture/marker.h"
#include "server/capture/pool.h"
#include "server/capture/survey.h"

#define TIMEOUT (2 * NS_PER_S)
#define POLL_US 1000
#define EAGER_LOOKS 4 /* then it waits for a client or a thread, and more would only spin */

struct sync {
        struct captures *captures;
        const struct peer *asker;
        sync_handler done;
        void *userdata;
        sd_event_source *idle, *timer;
        unsigned n_looks;
        uint64_t began;
        uint64_t ticket;
        uint64_t horizon; /* 0 until the tracker has handed everything over */
};

static bool is_awaited(const struct sync *sync, const struct capture *capture)
{
        return !sync->asker ||
               directory_may_read(&sync->captures->journals.disk->directory, sync->asker->fd,
                                  &sync->asker->credentials, &capture->identity);
}

static bool catch_up(struct capture *capture, uint64_t time)
{
        bool shared = !survey_is_owed(capture, time) && pools_catch_up(capture, time);
        bool lingers = capture->sharing.awaited && capture->end.noticed <= time;

        return capture_catch_up(capture, time) && shared && !lingers;
}

static bool is_reached(struct sync *sync)
{
        struct captures *captures = sync->captures;
        struct capture *capture;
        bool reached = true;

        if (captures->tracker && !tracker_is_synced(captures->tracker, sync->ticket))
                return false;
        if (sync->horizon == 0) {
                TAILQ_FOREACH(capture, &captures->all, link)
                        marker_check_exec(capture);
                sync->horizon = now_ns(CLOCK_MONOTONIC);
        }
        TAILQ_FOREACH(capture, &captures->all, link)
                if (!catch_up(capture, sync->horizon) && is_awaited(sync, capture))
                        reached = false;
        return reached;
}

static int look(sd_event_source *source, void *userdata)
{
        struct sync *sync = userdata;
        uint64_t elapsed = now_ns(CLOCK_MONOTONIC) - sync->began;
        bool reached = is_reached(sync);

        if (reached || elapsed > TIMEOUT) {
                sd_event_source_set_enabled(sync->idle, SD_EVENT_OFF);
                sd_event_source_set_enabled(sync->timer, SD_EVENT_OFF);
                sync->done(sync->userdata, reached);
                return 0;
        }
        if (++sync->n_looks < EAGER_LOOKS)
                sd_event_source_set_enabled(sync->idle, SD_EVENT_ONESHOT);
        sd_event_source_set_time_relative(sync->timer, POLL_US + elapsed / NS_PER_US / 8);
        return sd_event_source_set_enabled(sync->timer, SD_EVENT_ONESHOT);
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
        return look(source, userdata);
}

/* Both come after the exits and hang-ups that already wait. A busy loop is never idle. */
static int await_loop(struct sync *sync, sd_event *event)
{
        int r = sd_event_add_defer(event, &sync->idle, look, sync);

        if (r >= 0)
                r = sd_event_source_set_priority(sync->idle, SD_EVENT_PRIORITY_IDLE);
        if (r >= 0)
                r = sd_event_add_time_relative(event, &sync->timer, CLOCK_MONOTONIC, POLL_US, 1,
                                               on_timer, sync);
        return r;
}

DEFINE_CLEANUP(struct sync *, sync_free)

int sync_new(struct clients *clients, const struct peer *asker, sync_handler done, void *userdata,
             struct sync **ret_sync)
{
        struct captures *captures = clients->captures;
        CLEANUP(sync_freep) struct sync *sync = malloc(sizeof(*sync));

        if (!sync)
                return -ENOMEM;

        clients_admit_waiting(clients);
        *sync = (struct sync){
                .captures = captures,
                .asker = asker,
                .done = done,
                .userdata = userdata,
                .began = now_ns(CLOCK_MONOTONIC),
                .ticket = captures->tracker ? tracker_sync(captures->tracker) : 0,
        };

        int r = await_loop(sync, captures->loop->event);
        if (r < 0)
                return r;
        *ret_sync = STEAL(sync);
        return 0;
}

void sync_free(struct sync *sync)
{
        if (!sync)
                return;
        sd_event_source_disable_unref(sync->idle);
        sd_event_source_disable_unref(sync->timer);
        free(sync);
}
