/* SPDX-License-Identifier: MIT */
#include "server/server.h"

#include <assert.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "base/now.h"
#include "server/capture.h"
#include "server/client.h"
#include "server/control.h"
#include "server/probe.h"
#include "server/recover.h"
#include "server/reload.h"
#include "server/stream.h"
#include "server/sync.h"
#include "server/turn.h"
#include "server/watch.h"

#define TICK_US 1000000

void server_note_storage(struct server *server, int error)
{
        if (error == server->storage_error)
                return;

        server->storage_error = error;
        if (error < 0)
                server_warn(server, "cannot write to %s: %s; %s", server->place.path,
                            strerror(-error), place_remedy(error));
        else if (log_limit_allows(&server->log_limit))
                log_info("writing to %s works again", server->place.path);
}

/* Keeps the anchors close together, and picks up whatever could not ask for attention itself. */
static int on_tick(sd_event_source *source, uint64_t time, void *userdata)
{
        struct server *server = userdata;
        struct capture *capture;

        timekeeper_anchor(&server->timekeeper);
        log_limit_settle(&server->log_limit, false);
        clients_admit_waiting(server);
        controls_tick(server);
        disk_tick(server);
        manager_tick(server);
        TAILQ_FOREACH(capture, &server->captures, link) {
                if (server->timekeeper.counter_was_reset)
                        capture_suspect_loss(capture);
                turn_tick(capture);
        }
        server->timekeeper.counter_was_reset = false;

        sd_event_source_set_time_relative(source, TICK_US);
        return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static void on_synced_for_stop(void *userdata, bool caught_up)
{
        struct server *server = userdata;

        sd_event_exit(server->event, 0);
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
        struct server *server = userdata;

        sd_notify(0, "STOPPING=1");
        if (!server->shutdown &&
            sync_new(server, NULL, on_synced_for_stop, server, &server->shutdown) < 0)
                on_synced_for_stop(server, false);
        return 0;
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
        reload_settings(userdata);
        return 0;
}

static int start_loop(struct server *server)
{
        static const int stop_signals[] = { SIGTERM, SIGINT };

        int r = sd_event_new(&server->event);
        for (size_t i = 0; i < N_ELEMENTS(stop_signals) && r >= 0; i++)
                r = sd_event_add_signal(server->event, NULL,
                                        stop_signals[i] | SD_EVENT_SIGNAL_PROCMASK, on_stop,
                                        server);
        if (r >= 0)
                r = sd_event_add_signal(server->event, NULL, SIGHUP | SD_EVENT_SIGNAL_PROCMASK,
                                        on_reload, server);
        if (r >= 0)
                r = sd_event_add_time_relative(server->event, &server->tick, CLOCK_MONOTONIC,
                                               TICK_US, 0, on_tick, server);
        if (r >= 0)
                r = jobs_new(server->event, &server->jobs);
        return r < 0 ? log_errno(r, "cannot set up the event loop: %m") : 0;
}

static void start_clocks(struct server *server)
{
        struct counter_facts counter;

        probe_counter(server->control_listener.path, &counter, &server->probed_anchor);
        /* Elsewhere a recording says itself how its clock relates to the counter. */
        if (counter.perf_converts == 0)
                (void)perf_clock_init(&server->perf_clock);
        timekeeper_init(&server->timekeeper, &counter, counter_take_anchor);
        timekeeper_choose_clock(&server->timekeeper, server->settings.clock);
}

int server_new(const struct settings *settings, struct server **ret_server)
{
        CLEANUP(server_freep) struct server *server = calloc(1, sizeof(*server));

        if (!server)
                return log_errno(-ENOMEM, "cannot start: %m");

        server->settings = *settings;
        TAILQ_INIT(&server->newcomers);
        TAILQ_INIT(&server->clients);
        TAILQ_INIT(&server->controls);
        TAILQ_INIT(&server->captures);

        /* Holding the client socket is what entitles a daemon to the captures made through it. */
        int r = manager_init(&server->manager);
        if (r == 0)
                r = start_loop(server);
        if (r == 0)
                r = place_init(&server->place, settings->state_dir);
        if (r == 0)
                r = disk_init(server);
        if (r == 0)
                r = listener_init(&server->client_listener, server->event,
                                  manager_take_listener(&server->manager, "client"),
                                  settings->socket, client_accept, server);
        if (r == 0 && strcmp(settings->socket, settings->control) == 0)
                r = log_errno(-EINVAL, "--socket and --control need two different paths");
        if (r == 0)
                r = listener_init(&server->control_listener, server->event,
                                  manager_take_listener(&server->manager, "control"),
                                  settings->control, control_accept, server);
        if (r < 0)
                return r;

        start_clocks(server);
        watch_start(server);
        recover_captures(server);
        manager_restore(server);
        *ret_server = STEAL(server);
        return 0;
}

/* No daemon will resume them. One that is ending already, but is not drained, stays unfinished. */
static void finish_captures(struct server *server)
{
        struct capture *capture, *next;

        TAILQ_FOREACH_SAFE(capture, &server->captures, link, next) {
                if (capture_has_ended(capture) || !identity_is_alive(&capture->identity))
                        continue;

                const struct stream *stream;
                TAILQ_FOREACH(stream, &capture->streams, link)
                        if (!stream_is_caught_up(stream, now_ns(CLOCK_MONOTONIC)))
                                capture_suspect_loss(capture);
                capture_end(capture, END_SHUTDOWN, capture_now(capture));
        }
        clients_free(server);
        TAILQ_FOREACH_SAFE(capture, &server->captures, link, next)
                if (capture->end_reason == END_SHUTDOWN)
                        (void)capture_finish(capture);
}

void server_free(struct server *server)
{
        manager_hand_over(server);
        server->stopping = true;

        sync_free(server->shutdown);
        controls_free(server);
        if (server->settings.transient)
                finish_captures(server);
        clients_free(server);
        while (!TAILQ_EMPTY(&server->captures))
                capture_free(TAILQ_FIRST(&server->captures));
        listener_deinit(&server->client_listener, server->jobs);
        listener_deinit(&server->control_listener, server->jobs);

        bool jobs_ended = jobs_free(server->jobs);
        log_limit_settle(&server->log_limit, true);
        if (!jobs_ended)
                return;

        assert(!server->users.tree); /* Every charge has come back. */
        if (server->tracker)
                tracker_free(server->tracker);
        disk_deinit(server);
        batch_deinit(&server->batch);
        place_deinit(&server->place);
        perf_clock_deinit(&server->perf_clock);
        manager_deinit(&server->manager);
        sd_event_source_unref(server->tick);
        sd_event_unref(server->event);
        free(server);
}

int server_run(struct server *server)
{
        log_info("listening at %s; dumps are on the %s clock: %s", server->client_listener.path,
                 clock_kind_name(server->timekeeper.dump_clock), server->timekeeper.reason);
        sd_notify(0, "READY=1");
        manager_tick(server);

        /* Not earlier: its first ping starts systemd's count, and starting up sends no other. */
        int r = sd_event_set_watchdog(server->event, true);
        if (r >= 0)
                r = sd_event_loop(server->event);
        return r < 0 ? log_errno(r, "the event loop failed: %m") : 0;
}
