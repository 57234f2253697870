/* SPDX-License-Identifier: MIT */
#include "server/watch.h"

#include "server/credentials.h"
#include "server/inherit.h"
#include "server/regions.h"
#include "server/turn.h"

static void note_tracked(struct capture *capture)
{
        if (!capture->tracked)
                writer_note(&capture->writer, SIDECAR_TRACKED, 0, NULL, 0);
        capture->tracked = true;
}

void watch_hold(struct capture *capture)
{
        struct server *server = capture->server;

        if (!server->tracker || capture->process.pidfd < 0)
                return;

        int r = tracker_hold(server->tracker, capture->process.pid);
        if (r < 0 && r != -ESRCH)
                capture_warn(capture, "BPF cannot watch pid %d: %s", capture->process.pid,
                             strerror(-r));
}

static struct capture *create(struct server *server, struct process *process, bool private,
                              enum clock_kind timeline, uint64_t time)
{
        uint64_t begin =
                timekeeper_convert(&server->timekeeper, time, CLOCK_KIND_MONOTONIC, timeline);
        struct capture *capture;

        int r = capture_create(server, process, private, timeline, begin, &capture);
        if (r == -EDQUOT)
                server_warn(server,
                            "pid %d is not captured: uid %u has reached a limit on live captures "
                            "or disk use",
                            process->pid, process->credentials.uid);
        if (r < 0)
                return NULL;
        note_tracked(capture);
        return capture;
}

static bool inspect(struct server *server, struct process *process, pid_t pid, uint64_t time)
{
        if (process_init(process, pid) < 0)
                return false;
        if (!process_began_after(process, time + (uint64_t)server->timekeeper.monotonic_offset))
                return true;
        process_deinit(process);
        return false;
}

static void end_live(struct server *server, pid_t pid, enum end_reason reason, uint64_t time)
{
        struct capture *capture = capture_find_live(server, pid);

        if (capture)
                capture_end(capture, reason, capture_time(capture, time, CLOCK_KIND_MONOTONIC));
}

static void on_forked(void *userdata, pid_t parent_pid, pid_t pid, uint64_t time)
{
        struct server *server = userdata;
        const struct capture *parent = capture_find_live(server, parent_pid);
        CLEANUP(process_deinit) struct process process = { .pidfd = -1 };

        if (!parent || capture_find_live(server, pid))
                return;

        /* One that is gone already ran the parent's code all the same. Its exit is on its way. */
        if (!inspect(server, &process, pid, time))
                process_init_gone(&process, pid, &parent->process.credentials);

        struct capture *child =
                create(server, &process, parent->identity.private, parent->identity.timeline, time);
        if (!child)
                return;
        inherit_from_fork(child, parent);
        turn_schedule(child);
}

static void on_executed(void *userdata, pid_t pid, uint64_t time)
{
        end_live(userdata, pid, END_EXEC, time);
}

static void on_exited(void *userdata, pid_t pid, uint64_t time)
{
        end_live(userdata, pid, END_EXIT, time);
}

static void on_unmapped(void *userdata, pid_t pid, const struct unmap_hint *hint)
{
        struct capture *capture = capture_find_live(userdata, pid);

        if (!capture)
                return;
        regions_apply_unmap(capture, hint);
        if (capture->writer.notes.size > 0)
                turn_schedule(capture);
}

static bool may_be_jit_memory(void *userdata, pid_t pid, uint64_t start, uint64_t end)
{
        const struct capture *capture = capture_find_live(userdata, pid);

        return !capture || !capture->regions_known ||
               rangemap_first_in(&capture->regions, start, end);
}

static void on_mapped(void *userdata, pid_t pid, const struct snapshot *snapshot)
{
        struct server *server = userdata;
        struct capture *capture = capture_find_live(server, pid);
        CLEANUP(process_deinit) struct process process = { .pidfd = -1 };

        /* Where a process's code lies is as much its secret as the code. */
        if (capture) {
                credentials_check(capture);
                capture = capture_find_live(server, pid);
        }
        if (!capture && mappings_have_jit_memory(snapshot->mappings, snapshot->n_mappings) &&
            inspect(server, &process, pid, snapshot->began))
                capture = create(server, &process, false, server->timekeeper.timeline,
                                 snapshot->changed);
        if (!capture)
                return;

        note_tracked(capture);
        regions_apply_snapshot(capture, snapshot);
        if (capture->writer.notes.size > 0)
                turn_schedule(capture);
}

static void on_synced(void *userdata, uint64_t ticket)
{
        struct server *server = userdata;

        server->tracker_synced = max_u64(server->tracker_synced, ticket);
}

void watch_start(struct server *server)
{
        static const struct tracker_handlers handlers = {
                .forked = on_forked,
                .executed = on_executed,
                .exited = on_exited,
                .unmapped = on_unmapped,
                .may_be_jit_memory = may_be_jit_memory,
                .mapped = on_mapped,
                .synced = on_synced,
        };

        if (server->settings.track == TRACK_OFF) {
                snprintf(server->tracker_reason, sizeof(server->tracker_reason),
                         "it is set to off");
                return;
        }
        if (tracker_new(server->settings.track, server->event, server->jobs, &handlers, server,
                        server->tracker_reason, sizeof(server->tracker_reason),
                        &server->tracker) < 0)
                log_warning("serving clients without tracking their memory: %s",
                            server->tracker_reason);
}
