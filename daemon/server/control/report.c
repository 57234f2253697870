/* SPDX-License-Identifier: MIT */
#include "server/control/report.h"

#include "base/paths.h"
#include "base/text.h"

/* Keeps the reply within one message. */
#define LISTED_MAX 200

static json_object *new_text(const char *text)
{
        CLEANUP(freep) char *escaped = text_escape(text);

        return escaped ? json_object_new_string(escaped) : NULL;
}

/* json-c does not take NULL for an object, which is what it gives when out of memory. */
static json_object *put(json_object *object, const char *key, json_object *value)
{
        if (object && json_object_object_add(object, key, value) == 0)
                return value;
        json_object_put(value);
        return NULL;
}

static void put_text(json_object *object, const char *key, const char *text)
{
        put(object, key, new_text(text));
}

static void put_number(json_object *object, const char *key, uint64_t number)
{
        put(object, key, json_object_new_uint64(number));
}

static void put_losses(json_object *parent, const char *key, const struct losses *losses)
{
        json_object *object = put(parent, key, json_object_new_object());

        for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++)
                put_number(object, loss_reason_name(reason), losses->counts[reason]);
}

static void put_clocks(json_object *status, const struct timekeeper *keeper)
{
        const struct counter_facts *facts = &keeper->counter;

        put_text(status, "clock", clock_kind_name(keeper->dump_clock));
        put_text(status, "clock_reason", keeper->reason);

        json_object *counter = put(status, "counter", json_object_new_object());
        put_number(counter, "hz", facts->hz);
        put_text(counter, "source", facts->hz_source);
        put(counter, "invariant", json_object_new_boolean(facts->invariant));
        put(counter, "perf_converts",
            facts->perf_converts < 0 ? NULL : json_object_new_boolean(facts->perf_converts));
}

static void put_tracker(json_object *status, const struct daemon_status *daemon,
                        const struct tracker *active)
{
        json_object *tracker = put(status, "tracker", json_object_new_object());

        put(tracker, "active", json_object_new_boolean(active != NULL));
        put_text(tracker, "mode", track_mode_name(daemon->settings.track));
        put_number(tracker, "events_dropped", active ? tracker_events_dropped(active) : 0);
        if (!active)
                put_text(tracker, "reason", daemon->tracker_reason);
}

static void put_activity(json_object *status, const struct clients *clients,
                         const struct peer *asker)
{
        const struct journals *journals = &clients->captures->journals;
        json_object *unwritten = put(status, "unwritten", json_object_new_object());
        json_object *unheard = put(status, "unheard", json_object_new_object());
        uint64_t n_clients = 0, n_captures = 0, n_unwritten = 0, n_unheard = 0;
        const struct capture *capture;
        const struct client *client;

        TAILQ_FOREACH(client, &clients->attached, link)
                n_clients++;
        TAILQ_FOREACH(capture, &clients->captures->all, link) {
                bool has_unwritten = losses_total(&capture->journal.unwritten) > 0;
                bool is_unheard = capture_lacks_source(capture);

                n_captures++;
                if (!(has_unwritten || is_unheard) ||
                    !directory_may_read(&journals->disk->directory, asker->fd, &asker->credentials,
                                        &capture->identity))
                        continue;
                if (has_unwritten && n_unwritten++ < LISTED_MAX)
                        put_losses(unwritten, capture->identity.id, &capture->journal.unwritten);
                if (is_unheard && n_unheard++ < LISTED_MAX)
                        put(unheard, capture->identity.id, json_object_new_boolean(true));
        }

        put_number(status, "clients", n_clients);
        put_number(status, "captures", n_captures);
        put_number(status, "records_stored", journals->records_stored);
        put_number(status, "records_lost", losses_total(&journals->losses));
        put_losses(status, "losses", &journals->losses);
}

static void put_removals(json_object *object, struct removals removed)
{
        put_number(object, "removed_captures", removed.captures);
        put_number(object, "removed_bytes", removed.bytes);
}

static void put_disk(json_object *reply, struct disk *space, const struct peer *asker)
{
        const struct account *user = ledger_account(&space->ledger, asker->credentials.uid);
        json_object *disk = put(reply, "disk", json_object_new_object());

        disk_measure(space);
        struct disk_limits limits = disk_limits(space);
        put_number(disk, "use", space->ledger.total.used);
        put_number(disk, "max_use", limits.use);
        put_number(disk, "user_use", user ? user->used : 0);
        put_number(disk, "max_user_use", limits.user_use);
        put_number(disk, "available", space->available);
        put_number(disk, "keep_free", limits.keep_free);
        put_number(disk, "max_capture_size", limits.capture_size);
        put_number(disk, "max_age_seconds", space->loop->limits->age / NS_PER_S);
        put_removals(disk, space->vacuum.removed);
}

#define add_problem(problems, ...)                                                                 \
        json_object_array_add(problems, new_text(TEXT_PRINT(1024, __VA_ARGS__)))

static unsigned count_stopped(const struct captures *captures)
{
        const struct capture *capture;
        unsigned n_stopped = 0;

        TAILQ_FOREACH(capture, &captures->all, link)
                n_stopped += quota_is_stopped(&capture->journal.quota);
        return n_stopped;
}

/* Mounts and rights differ between processes, so only the daemon can tell these. */
static void put_conditions(json_object *status, const struct daemon_status *daemon,
                           const struct captures *captures)
{
        const struct disk *disk = captures->journals.disk;
        json_object *conditions = put(status, "conditions", json_object_new_object());

        put(conditions, "btf", json_object_new_boolean(access(PATHS_BTF, R_OK) == 0));
        if (daemon->settings.config)
                put_text(conditions, "config", daemon->settings.config);
        put(conditions, "config_wrong", json_object_new_boolean(daemon->config_is_wrong));
        put(conditions, "noexec", json_object_new_boolean(directory_is_noexec(&disk->directory)));
        put(conditions, "disk_low", json_object_new_boolean(disk->low));
        put_number(conditions, "stopped_captures", count_stopped(captures));
        put_number(conditions, "write_errno", (uint64_t)-disk->write_error);
}

static void put_problems(json_object *status, const struct daemon_status *daemon,
                         const struct captures *captures)
{
        const struct disk *disk = captures->journals.disk;
        json_object *problems = put(status, "problems", json_object_new_array());
        const struct timekeeper *keeper = captures->journals.timekeeper;
        unsigned n_stopped = count_stopped(captures);

        if (!problems)
                return;
        if (n_stopped > 0)
                add_problem(problems,
                            "live captures stopped at a limit on disk use: %u; the daemon's log "
                            "names the limit to raise",
                            n_stopped);
        if (disk->low)
                add_problem(problems, DISK_LOW_FORMAT, disk->directory.path);
        if (directory_is_noexec(&disk->directory))
                add_problem(problems, DIRECTORY_NOEXEC_FORMAT, disk->directory.path);
        if (daemon->config_is_wrong)
                add_problem(problems,
                            "%s has a mistake, so the old settings stay; the daemon's log names "
                            "the line",
                            daemon->settings.config);
        if (disk->write_error < 0)
                add_problem(problems, "cannot write to %s: %s; %s", disk->directory.path,
                            strerror(-disk->write_error), directory_remedy(disk->write_error));
        if (keeper->dump_clock == CLOCK_KIND_COUNTER && !keeper->counter.invariant)
                add_problem(problems, "the TSC is not invariant here, so its stamps can be wrong; "
                                      "use --clock auto");
}

json_object *report_status(const struct daemon_status *daemon, const struct clients *clients,
                           const struct peer *asker, bool caught_up)
{
        const struct captures *captures = clients->captures;
        json_object *status = json_object_new_object();

        put_text(status, "version", PROJECT_VERSION);
        put_number(status, "pid", (uint64_t)getpid());
        put_text(status, "socket", captures->socket);
        put_text(status, "state_dir", captures->journals.disk->directory.path);
        put_clocks(status, captures->journals.timekeeper);
        put_tracker(status, daemon, captures->tracker);
        put(status, "caught_up", json_object_new_boolean(caught_up));
        put_activity(status, clients, asker);
        put_disk(status, captures->journals.disk, asker);
        put_conditions(status, daemon, captures);
        put_problems(status, daemon, captures);
        return status;
}

json_object *report_vacuum(struct disk *disk, const struct peer *asker, struct removals removed)
{
        json_object *reply = json_object_new_object();

        put_removals(reply, removed);
        put_disk(reply, disk, asker);
        return reply;
}

json_object *report_error(const char *cause)
{
        json_object *reply = json_object_new_object();

        put_text(reply, "error", cause);
        return reply;
}
