/* SPDX-License-Identifier: MIT */
#include "server/capture.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <systemd/sd-id128.h>

#include "base/now.h"
#include "server/code.h"
#include "server/inherit.h"
#include "server/stream.h"
#include "server/turn.h"
#include "store/statedir.h"

#define PERF_ANCHOR_INTERVAL (10 * NS_PER_S)

void capture_free(struct capture *capture)
{
        inherit_cancel(capture);
        disk_leave(capture, false);
        while (!TAILQ_EMPTY(&capture->streams))
                stream_free(TAILQ_FIRST(&capture->streams));

        TAILQ_REMOVE(&capture->server->captures, capture, link);
        LIST_REMOVE(capture, pid_link);
        sd_event_source_disable_unref(capture->turn_source);
        sd_event_source_disable_unref(capture->exit_source);
        process_deinit(&capture->process);
        writer_deinit(&capture->writer);
        recent_deinit(&capture->tails);
        recent_deinit(&capture->ended);
        rangemap_deinit(&capture->functions);
        rangemap_deinit(&capture->regions);
        charge_deinit(&capture->charge);
        free(capture->path);
        free(capture);
}

DEFINE_CLEANUP(struct capture *, capture_free)

static int on_exit_seen(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        struct capture *capture = userdata;

        /* BPF has the exact time, and the process's last unmaps. */
        if (capture->server->tracker)
                tracker_drain(capture->server->tracker);
        capture_end(capture, END_EXIT, capture_now(capture));
        return 0;
}

static int capture_new(struct server *server, struct process *process, uint64_t limit,
                       struct capture **ret_capture)
{
        CLEANUP(capture_freep) struct capture *capture = malloc(sizeof(*capture));

        if (!capture)
                return -ENOMEM;

        *capture = (struct capture){
                .server = server,
                .process = *process,
                .writer = WRITER_INIT(&server->batch),
                .streams = TAILQ_HEAD_INITIALIZER(capture->streams),
        };
        steal_fd(&process->pidfd);
        TAILQ_INSERT_TAIL(&server->captures, capture, link);
        LIST_INSERT_HEAD(&server->captures_by_pid[process->pid % SERVER_PID_BUCKETS], capture,
                         pid_link);

        int r = charge_init(&capture->charge, &server->users, process->credentials.uid,
                            RESOURCE_CAPTURES, 1, limit);
        if (r >= 0)
                r = turn_init(capture);
        if (r >= 0 && capture->process.pidfd >= 0)
                r = sd_event_add_io(server->event, &capture->exit_source, capture->process.pidfd,
                                    EPOLLIN, on_exit_seen, capture);
        if (r < 0)
                return r;

        *ret_capture = STEAL(capture);
        return 0;
}

void capture_note_text(struct capture *capture, enum sidecar_text key, const char *text)
{
        /* A client that keeps connecting must not pile them up while nothing can be written. */
        if (capture->write_error == 0 || capture->writer.notes.size < PATH_MAX)
                writer_note(&capture->writer, SIDECAR_TEXT, key, text, strlen(text));
}

static void describe_process(struct capture *capture)
{
        const struct anchor *probed = &capture->server->probed_anchor;
        struct utsname system;
        char text[PATH_MAX];

        if (anchor_get(probed, CLOCK_KIND_PERF) != 0)
                writer_note(&capture->writer, SIDECAR_PERF_ANCHOR, 0, probed, sizeof(*probed));
        if (uname(&system) == 0)
                capture_note_text(capture, SIDECAR_TEXT_HOST, system.nodename);
        capture_note_text(capture, SIDECAR_TEXT_SOCKET, capture->server->client_listener.path);
        if (capture->process.pidfd < 0)
                return;
        if (proc_read_command(capture->process.pid, text, sizeof(text)) == 0)
                capture_note_text(capture, SIDECAR_TEXT_COMMAND, text);
        if (proc_read_cgroup(capture->process.pid, text, sizeof(text)) == 0)
                capture_note_text(capture, SIDECAR_TEXT_CGROUP, text);
}

static int create_files(struct capture *capture)
{
        sd_id128_t boot;

        int r = sd_id128_get_boot(&boot);
        if (r < 0)
                return r;
        memcpy(capture->identity.boot_id, boot.bytes, sizeof(boot.bytes));

        r = place_make_directory(&capture->server->place, &capture->identity, &capture->path);
        if (r < 0)
                return r;

        r = writer_create(&capture->writer, capture->path, &capture->identity);
        if (r == 0)
                r = disk_enter(capture);
        if (r == 0) {
                describe_process(capture);
                r = capture_commit(capture);
        }
        if (r < 0)
                io_remove_tree(capture->path);
        return r;
}

int capture_create(struct server *server, struct process *process, bool private,
                   enum clock_kind timeline, uint64_t begin, struct capture **ret_capture)
{
        CLEANUP(capture_freep) struct capture *capture = NULL;

        if (server->stopping)
                return -ESHUTDOWN;

        int r = capture_new(server, process, 2 * server->settings.limits.connections_per_user,
                            &capture);
        if (r < 0)
                return r;

        capture->caught_up = now_ns(CLOCK_MONOTONIC);
        r = disk_admit_capture(server, process->credentials.uid);
        if (r < 0)
                return r;

        capture->latest = capture->regions_time = begin;
        capture->identity = (struct identity){
                .pid = (uint32_t)process->pid,
                .inner_pid = (uint32_t)process->inner_pid,
                .uid = process->credentials.uid,
                .gid = process->credentials.gid,
                .start_ticks = process->start_ticks,
                .begin = begin,
                .counter_hz = server->timekeeper.counter.hz,
                .timeline = (uint8_t)timeline,
                .private = private || !process->credentials.dumpable,
                .dumpable = process->credentials.dumpable,
        };
        r = create_files(capture);
        disk_note_failure(server, r, 0);
        server_note_storage(server, r);
        if (r < 0)
                return r == -EDQUOT ? -ENOSPC : r;

        *ret_capture = STEAL(capture);
        return 0;
}

int capture_resume(struct server *server, struct process *process, const struct history *history,
                   struct capture **ret_capture)
{
        CLEANUP(capture_freep) struct capture *capture = NULL;

        int r = capture_new(server, process, UINT64_MAX, &capture);
        if (r < 0)
                return r;

        capture->identity = history->identity;
        capture->dump_clock = history->dump_clock;
        capture->tracked = history->tracked;
        capture->latest = capture->regions_time = history_latest(history);
        capture->path = strdup(history->path);
        r = capture->path ? writer_resume(&capture->writer, history) : -ENOMEM;
        if (r == 0)
                r = disk_enter(capture);
        if (r < 0)
                return r;

        *ret_capture = STEAL(capture);
        return 0;
}

static struct capture *skip_to_pid(struct capture *capture, pid_t pid)
{
        while (capture && capture->process.pid != pid)
                capture = LIST_NEXT(capture, pid_link);
        return capture;
}

struct capture *capture_first_of(struct server *server, pid_t pid)
{
        return skip_to_pid(LIST_FIRST(&server->captures_by_pid[pid % SERVER_PID_BUCKETS]), pid);
}

struct capture *capture_next_of(struct capture *capture)
{
        return skip_to_pid(LIST_NEXT(capture, pid_link), capture->process.pid);
}

struct capture *capture_find_live(struct server *server, pid_t pid)
{
        struct capture *capture = capture_first_of(server, pid);

        while (capture && capture_has_ended(capture))
                capture = capture_next_of(capture);
        return capture;
}

struct capture *capture_find_by_id(struct server *server, const char *id)
{
        struct capture *capture = capture_first_of(server, (pid_t)statedir_id_pid(id));

        while (capture && strcmp(capture->identity.id, id) != 0)
                capture = capture_next_of(capture);
        return capture;
}

void capture_set_image(struct capture *capture, uint64_t image)
{
        if (capture->image != 0 || image == 0)
                return;
        capture->image = image;
        writer_note(&capture->writer, SIDECAR_IMAGE, 0, &image, sizeof(image));
}

int capture_create_dump(struct capture *capture, enum clock_kind clock)
{
        uint64_t now = timekeeper_now(&capture->server->timekeeper, clock);

        int r = writer_create_dump(&capture->writer, capture->path, &capture->identity, clock, now);
        disk_note_failure(capture->server, r, 0);
        server_note_storage(capture->server, r);
        if (r == 0)
                capture->dump_clock = clock;
        return r;
}

void capture_count_loss(struct capture *capture, enum loss_reason reason, uint64_t count)
{
        capture->unwritten.counts[reason] += count;
        capture->server->losses.counts[reason] += count;
}

void capture_suspect_loss(struct capture *capture)
{
        capture->unwritten.unknown = true;
        capture->server->losses.unknown = true;
}

bool capture_is_dirty(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->dirty)
                        return true;
        return writer_pending(&capture->writer) > 0 || losses_any(&capture->unwritten);
}

/* perf's clock runs evenly against the counter, so a few readings are enough. */
static void add_perf_anchor(struct capture *capture)
{
        uint64_t now = now_ns(CLOCK_MONOTONIC_COARSE);
        struct anchor anchor;

        /* The first commit begins with the header. */
        if (capture->writer.sidecar_size == 0 ||
            (now < capture->next_perf_anchor && !capture_has_ended(capture)) ||
            !perf_clock_take_anchor(&capture->server->perf_clock, &anchor))
                return;
        writer_add(&capture->writer, SIDECAR_PERF_ANCHOR, 0, &anchor, sizeof(anchor));
        capture->next_perf_anchor = now + PERF_ANCHOR_INTERVAL;
}

/* Cursors and losses go with the records, so that after a crash either all count or none. */
static int write_with_accounts(struct capture *capture)
{
        struct writer *writer = &capture->writer;
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->dirty)
                        writer_add(writer, SIDECAR_CURSOR, stream->open ? SIDECAR_CURSOR_OPEN : 0,
                                   &stream->cursor, sizeof(stream->cursor));
        for (unsigned reason = 0; reason < LOSS_REASON_COUNT; reason++)
                if (capture->unwritten.counts[reason] > 0)
                        writer_add(writer, SIDECAR_LOSS, reason, &capture->unwritten.counts[reason],
                                   sizeof(uint64_t));
        if (capture->unwritten.unknown)
                writer_add(writer, SIDECAR_LOSS_UNKNOWN, 0, NULL, 0);

        add_perf_anchor(capture);

        uint64_t size = writer_pending(writer);
        int r = writer_commit(writer, timekeeper_anchor(&capture->server->timekeeper));
        disk_update(capture);
        disk_note_failure(capture->server, r, size);
        return r;
}

int capture_commit(struct capture *capture)
{
        bool has_code = capture->writer.batch->n_functions > 0;
        struct stream *stream;
        int r = 0;

        if (capture_is_dirty(capture) && !disk_allows_commit(capture)) {
                r = capture->write_error = -EDQUOT;
        } else if (capture_is_dirty(capture)) {
                r = capture->write_error = write_with_accounts(capture);
                /* A small write may fit a full disk, and proves nothing. */
                if (r < 0 || has_code)
                        server_note_storage(capture->server, r);
        }
        if (r == 0)
                capture->unwritten = (struct losses){ 0 };

        code_after_commit(capture, r);
        TAILQ_FOREACH(stream, &capture->streams, link)
                stream_after_commit(stream, r);
        return r;
}

void capture_end(struct capture *capture, enum end_reason reason, uint64_t time)
{
        if (capture_has_ended(capture))
                return;

        capture->end_reason = reason;
        capture->end = time;
        capture->end_noticed = now_ns(CLOCK_MONOTONIC);
        capture->exit_source = sd_event_source_disable_unref(capture->exit_source);
        turn_schedule(capture);
}

/* A fork that only led to an exec is no history worth keeping. */
static bool is_mere_launch(const struct capture *capture)
{
        return capture->end_reason == END_EXEC && capture->forked && !capture_has_dump(capture);
}

int capture_finish(struct capture *capture)
{
        uint64_t end = max_u64(capture->end, capture->latest + 1);

        if (is_mere_launch(capture)) {
                io_remove_tree(capture->path);
                capture_free(capture);
                return 0;
        }

        writer_add(&capture->writer, SIDECAR_END, capture->end_reason, &end, sizeof(end));
        int r = capture_commit(capture);
        if (r < 0)
                return r;

        fchmod(capture->writer.sidecar_fd, STATEDIR_FINISHED_MODE);
        disk_leave(capture, true);
        capture_free(capture);
        return 0;
}
