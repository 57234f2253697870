/* SPDX-License-Identifier: MIT */
#include "server/server.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "server/capture/deferred.h"
#include "server/capture/inherit.h"
#include "server/capture/pool.h"
#include "server/capture/recover.h"
#include "server/capture/survey.h"
#include "server/capture/upkeep.h"
#include "server/clock/probe.h"
#include "server/config/config.h"
#include "server/control/sync.h"
#include "server/intake/turn.h"
#include "server/intake/watch.h"

#define TICK_US 1000000

/* Gives systemd what a flood of connections has kept waiting, and the status line. */
static void update_systemd(struct server *server)
{
        const struct journals *journals = &server->captures.journals;
        char line[sizeof(server->status_line)];
        const struct capture *capture;
        size_t n_captures = 0;

        if (!server->loop.fdstore.available)
                return;
        server->loop.fdstore.budget = FDSTORE_BUDGET_PER_TICK;
        clients_store(&server->clients);

        TAILQ_FOREACH(capture, &server->captures.all, link)
                n_captures++;
        snprintf(line, sizeof(line),
                 "Live captures: %zu, on the %s clock; records stored: %" PRIu64 ", lost: %" PRIu64,
                 n_captures, clock_kind_name(server->timekeeper.dump_clock),
                 journals->records_stored, losses_total(&journals->losses));
        if (strcmp(line, server->status_line) != 0)
                sd_notifyf(false, "STATUS=%s", line);
        memcpy(server->status_line, line, sizeof(line));
}

/* Keeps the anchors close together, and picks up whatever could not ask for attention itself. */
static int on_tick(sd_event_source *source, uint64_t time, void *userdata)
{
        struct server *server = userdata;
        struct capture *capture;

        timekeeper_anchor(&server->timekeeper);
        log_limit_settle(&server->loop.log_limit, false);
        clients_admit_waiting(&server->clients);
        controls_tick(&server->controls);
        disk_tick(&server->disk);
        update_systemd(server);
        TAILQ_FOREACH(capture, &server->captures.all, link)
                turn_tick(capture);

        sd_event_source_set_time_relative(source, TICK_US);
        return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static void on_synced_for_stop(void *userdata, bool caught_up)
{
        struct server *server = userdata;

        sd_event_exit(server->loop.event, 0);
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
        struct server *server = userdata;

        sd_notify(0, "STOPPING=1");
        if (!server->shutdown &&
            sync_new(&server->clients, NULL, on_synced_for_stop, server, &server->shutdown) < 0)
                on_synced_for_stop(server, false);
        return 0;
}

static void warn_if_changed(const char *name, const char *old, const char *wanted)
{
        if (strcmp(old, wanted) != 0)
                log_warning("%s stays %s until the daemon is restarted", name, old);
}

static void apply_settings(struct server *server, const struct settings *wanted)
{
        struct settings *settings = &server->status.settings;

        warn_if_changed("socket", settings->socket, wanted->socket);
        warn_if_changed("control", settings->control, wanted->control);
        warn_if_changed("state-dir", settings->state_dir, wanted->state_dir);
        warn_if_changed("track", track_mode_name(settings->track), track_mode_name(wanted->track));

        settings->clock = wanted->clock;
        settings->quiet = wanted->quiet;
        settings->limits = wanted->limits;
        log_set_level(settings->quiet ? LOG_WARNING : LOG_INFO);
        timekeeper_choose_clock(&server->timekeeper, settings->clock);
        disk_enforce_all(&server->disk);
}

/* If a line is wrong, all the old settings stay. */
static void reload_settings(struct server *server)
{
        CLEANUP(config_deinit) struct config config = { 0 };
        const char *path = server->status.settings.config;

        if (!path) {
                log_warning("there is nothing to reload without --config");
                return;
        }

        sd_notify(false, "RELOADING=1");
        server->status.config_is_wrong = config_init(&config, &server->status.settings) < 0;
        if (server->status.config_is_wrong) {
                log_warning("%s was not reloaded, and the old settings stay", path);
        } else {
                apply_settings(server, &config.settings);
                log_info("reloaded %s", path);
        }
        sd_notify(false, "READY=1");
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
        reload_settings(userdata);
        return 0;
}

static int start_loop(struct server *server)
{
        static const int stop_signals[] = { SIGTERM, SIGINT };

        int r = sd_event_new(&server->loop.event);
        for (size_t i = 0; i < N_ELEMENTS(stop_signals) && r >= 0; i++)
                r = sd_event_add_signal(server->loop.event, NULL,
                                        stop_signals[i] | SD_EVENT_SIGNAL_PROCMASK, on_stop,
                                        server);
        if (r >= 0)
                r = sd_event_add_signal(server->loop.event, NULL, SIGHUP | SD_EVENT_SIGNAL_PROCMASK,
                                        on_reload, server);
        if (r >= 0)
                r = sd_event_add_time_relative(server->loop.event, &server->tick, CLOCK_MONOTONIC,
                                               TICK_US, 0, on_tick, server);
        if (r >= 0)
                r = jobs_new(server->loop.event, &server->loop.jobs);
        return r < 0 ? log_errno(r, "cannot set up the event loop: %m") : 0;
}

static void start_clocks(struct server *server)
{
        struct timekeeper *keeper = &server->timekeeper;
        struct counter_facts counter;

        probe_counter(server->controls.listener.path, &counter, &keeper->probed_anchor);
        /* Elsewhere a recording says itself how its clock relates to the counter. */
        if (counter.perf_converts == 0)
                (void)perf_clock_init(&keeper->perf_clock);
        timekeeper_init(keeper, &counter, counter_take_anchor);
        timekeeper_choose_clock(keeper, server->status.settings.clock);
}

/* The daemon works without, which is all that an ordinary user's private one can expect. */
static void start_tracker(struct server *server)
{
        struct tracker_observer observer = watch_observer(&server->captures);
        struct daemon_status *status = &server->status;

        if (status->settings.track == TRACK_OFF)
                snprintf(status->tracker_reason, sizeof(status->tracker_reason),
                         "it is set to off");
        else if (tracker_new(status->settings.track, &server->loop, &observer,
                             status->tracker_reason, sizeof(status->tracker_reason),
                             &server->captures.tracker) < 0)
                log_message(status->settings.transient ? LOG_INFO : LOG_WARNING,
                            "serving clients without tracking their memory: %s",
                            status->tracker_reason);
}

int server_new(const struct settings *settings, struct server **ret_server)
{
        CLEANUP(server_freep) struct server *server = calloc(1, sizeof(*server));

        if (!server)
                return log_errno(-ENOMEM, "cannot start: %m");

        struct fdstore *fdstore = &server->loop.fdstore;
        struct captures *captures = &server->captures;

        server->status.settings = *settings;
        server->loop.limits = &server->status.settings.limits;
        *captures = (struct captures){
                .loop = &server->loop,
                .journals = { .disk = &server->disk, .timekeeper = &server->timekeeper },
                .take_turn = turn_take,
                .userdata = &server->clients,
                .all = TAILQ_HEAD_INITIALIZER(captures->all),
        };

        /* Holding the client socket is what entitles a daemon to the captures made through it. */
        int r = fdstore_init(fdstore)
                        ?: start_loop(server)
                        ?: disk_init(&server->disk, &server->loop, settings->state_dir)
                        ?: clients_init(&server->clients, captures,
                                        fdstore_take_listener(fdstore, "client"), settings->socket);
        if (r == 0 && strcmp(settings->socket, settings->control) == 0)
                r = log_errno(-EINVAL, "--socket and --control need two different paths");
        if (r == 0)
                r = controls_init(&server->controls, &server->status, &server->clients,
                                  fdstore_take_listener(fdstore, "control"));
        if (r < 0)
                return r;

        captures->socket = server->clients.listener.path;
        start_clocks(server);
        start_tracker(server);
        recover_captures(captures);
        clients_restore(&server->clients);
        *ret_server = STEAL(server);
        return 0;
}

/* No daemon will resume it. One that is ending already, but is not drained, stays unfinished. */
static void finish_for_good(struct capture *capture)
{
        struct stream *stream;

        if (capture_has_ended(capture) || !identity_is_alive(&capture->identity))
                return;

        capture_end(capture, END_SHUTDOWN, capture_now(capture));
        TAILQ_FOREACH(stream, &capture->streams, link) {
                if (stream->observer || !stream_has_news(stream))
                        continue;
                journal_suspect_loss(&capture->journal);
                stream_lose_track(stream, 0);
        }
        while (capture->schedule.backlog.n_items > 0)
                capture_store_deferred(capture, true);
        (void)capture_record_end(capture);
}

void server_free(struct server *server)
{
        struct loop *loop = &server->loop;
        struct capture *capture, *next;

        loop->fdstore.budget = UINT_MAX;
        if (server->clients.captures)
                clients_store(&server->clients);
        loop->stopping = true;

        sync_free(server->shutdown);
        controls_free(&server->controls);
        TAILQ_FOREACH_SAFE(capture, &server->captures.all, link, next) {
                inherit_cancel(capture);
                upkeep_stop(capture);
                if (server->status.settings.transient)
                        finish_for_good(capture);
                else
                        capture_confirm(capture);
                if (capture->end.recorded)
                        capture_finish(capture);
                streams_free(capture);
                survey_cancel(capture);
                pools_leave(capture);
                capture_free(capture);
        }
        rangemap_deinit(&server->captures.pools);
        clients_free(&server->clients);
        listener_deinit(&server->clients.listener, loop->jobs);
        listener_deinit(&server->controls.listener, loop->jobs);

        bool jobs_ended = jobs_free(loop->jobs);
        log_limit_settle(&loop->log_limit, true);
        if (!jobs_ended)
                return;

        assert(!loop->users.tree); /* Every charge has come back. */
        tracker_free(server->captures.tracker);
        disk_deinit(&server->disk);
        batch_deinit(&server->captures.journals.batch);
        perf_clock_deinit(&server->timekeeper.perf_clock);
        fdstore_deinit(&loop->fdstore);
        sd_event_source_unref(server->tick);
        sd_event_unref(loop->event);
        free(server);
}

int server_run(struct server *server)
{
        log_info("listening at %s; dumps are on the %s clock: %s", server->clients.listener.path,
                 clock_kind_name(server->timekeeper.dump_clock), server->timekeeper.reason);
        sd_notify(0, "READY=1");
        update_systemd(server);

        /* Not earlier: its first ping starts systemd's count, and starting up sends no other. */
        int r = sd_event_set_watchdog(server->loop.event, true);
        if (r >= 0)
                r = sd_event_loop(server->loop.event);
        return r < 0 ? log_errno(r, "the event loop failed: %m") : 0;
}
