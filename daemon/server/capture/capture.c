/* SPDX-License-Identifier: MIT */
#include "server/capture/capture.h"

#include <assert.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <systemd/sd-id128.h>

#include "base/now.h"
#include "server/capture/restore.h"
#include "server/loop/timer.h"
#include "store/statedir.h"

#define TIMER_ACCURACY_US 500

void capture_free(struct capture *capture)
{
        assert(TAILQ_EMPTY(&capture->streams) && !capture->lineage.inheritance &&
               !capture->upkeep.task && !capture->sharing.survey &&
               !rangemap_next(&capture->sharing.views, 0));
        TAILQ_REMOVE(&capture->captures->all, capture, link);
        LIST_REMOVE(capture, pid_link);
        sd_event_source_disable_unref(capture->schedule.timer);
        sd_event_source_disable_unref(capture->end.watch);
        backlog_deinit(&capture->schedule.backlog);
        rangemap_deinit(&capture->regions.known);
        rangemap_deinit(&capture->sharing.refused);
        code_deinit(&capture->code);
        journal_deinit(&capture->journal);
        process_deinit(&capture->process);
        charge_deinit(&capture->charge);
        free(capture);
}

DEFINE_CLEANUP(struct capture *, capture_free)

static int on_exit_seen(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
        struct capture *capture = userdata;

        /* BPF has the exact time, and the process's last unmaps. */
        if (capture->captures->tracker)
                tracker_drain(capture->captures->tracker);
        capture_end(capture, END_EXIT, capture_now(capture));
        return 0;
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
        struct capture *capture = userdata;

        capture->captures->take_turn(capture, capture->captures->userdata);
        return 0;
}

static int capture_new(struct captures *captures, struct process *process, uint64_t limit,
                       struct capture **ret_capture)
{
        CLEANUP(capture_freep) struct capture *capture = malloc(sizeof(*capture));
        struct loop *loop = captures->loop;

        if (!capture)
                return -ENOMEM;

        *capture = (struct capture){
                .captures = captures,
                .serial = ++captures->n_made,
                .process = *process,
                .era = captures->journals.timekeeper->era,
                .journal = JOURNAL_INIT(&captures->journals),
                .regions.journal = &capture->journal,
                .streams = TAILQ_HEAD_INITIALIZER(capture->streams),
        };
        code_init(&capture->code, &capture->journal);
        steal_fd(&process->pidfd);
        TAILQ_INSERT_TAIL(&captures->all, capture, link);
        LIST_INSERT_HEAD(&captures->by_pid[process->pid % CAPTURES_PID_BUCKETS], capture, pid_link);

        int r = charge_init(&capture->charge, &loop->users, process->credentials.uid,
                            RESOURCE_CAPTURES, 1, limit);
        if (r >= 0)
                r = sd_event_add_time(loop->event, &capture->schedule.timer, CLOCK_MONOTONIC,
                                      UINT64_MAX, TIMER_ACCURACY_US, on_timer, capture);
        if (r >= 0 && capture->process.pidfd >= 0)
                r = sd_event_add_io(loop->event, &capture->end.watch, capture->process.pidfd,
                                    EPOLLIN, on_exit_seen, capture);
        if (r < 0)
                return r;

        *ret_capture = STEAL(capture);
        return 0;
}

static void describe_process(struct capture *capture)
{
        struct journal *journal = &capture->journal;
        struct utsname system;
        char text[PATH_MAX];

        if (uname(&system) == 0)
                journal_note_text(journal, SIDECAR_TEXT_HOST, system.nodename);
        journal_note_text(journal, SIDECAR_TEXT_SOCKET, capture->captures->socket);
        if (capture->process.pidfd < 0)
                return;
        if (proc_read_command(capture->process.pid, text, sizeof(text)) == 0)
                journal_note_text(journal, SIDECAR_TEXT_COMMAND, text);
        if (proc_read_cgroup(capture->process.pid, text, sizeof(text)) == 0)
                journal_note_text(journal, SIDECAR_TEXT_CGROUP, text);
}

int capture_create(struct captures *captures, struct process *process, bool private,
                   enum clock_kind timeline, uint64_t begin, struct capture **ret_capture)
{
        CLEANUP(capture_freep) struct capture *capture = NULL;
        sd_id128_t boot;

        if (captures->loop->stopping)
                return -ESHUTDOWN;

        int r = capture_new(captures, process, 2 * captures->loop->limits->connections_per_user,
                            &capture)
                        ?: disk_admit_capture(captures->journals.disk, process->credentials.uid);
        if (r >= 0)
                r = sd_id128_get_boot(&boot);
        if (r < 0)
                return r;

        capture->schedule.caught_up = now_ns(CLOCK_MONOTONIC);
        capture->regions.time = begin;
        capture->identity = (struct identity){
                .pid = (uint32_t)process->pid,
                .inner_pid = (uint32_t)process->inner_pid,
                .uid = process->credentials.uid,
                .gid = process->credentials.gid,
                .start_ticks = process->start_ticks,
                .begin = begin,
                .counter_hz = capture_timekeeper(capture)->counter.hz,
                .timeline = (uint8_t)timeline,
                .private = private || !process->credentials.dumpable,
                .dumpable = process->credentials.dumpable,
        };
        memcpy(capture->identity.boot_id, boot.bytes, sizeof(boot.bytes));

        r = journal_create(&capture->journal, &capture->identity);
        if (r == 0) {
                describe_process(capture);
                r = journal_commit(&capture->journal, false);
        }
        if (r < 0) {
                if (capture->journal.path)
                        io_remove_tree(capture->journal.path);
                return r == -EDQUOT ? -ENOSPC : r;
        }
        *ret_capture = STEAL(capture);
        return 0;
}

int capture_resume(struct captures *captures, struct process *process,
                   const struct history *history, struct capture **ret_capture)
{
        CLEANUP(capture_freep) struct capture *capture = NULL;

        int r = capture_new(captures, process, UINT64_MAX, &capture);
        if (r < 0)
                return r;

        capture->identity = history->identity;
        capture->upkeep.condensed_bytes =
                history->files.checkpoint.end - history->files.checkpoint.start;
        r = journal_resume(&capture->journal, history)
                    ?: restore_code(&capture->code, history)
                    ?: regions_restore(&capture->regions, history);
        if (r != 0)
                return r;
        if (capture->code.bursts.deadline > 0)
                capture_schedule(capture, 0);
        *ret_capture = STEAL(capture);
        return 0;
}

static struct capture *skip_to_pid(struct capture *capture, pid_t pid)
{
        while (capture && capture->process.pid != pid)
                capture = LIST_NEXT(capture, pid_link);
        return capture;
}

struct capture *capture_first_of(struct captures *captures, pid_t pid)
{
        return skip_to_pid(LIST_FIRST(&captures->by_pid[pid % CAPTURES_PID_BUCKETS]), pid);
}

struct capture *capture_next_of(struct capture *capture)
{
        return skip_to_pid(LIST_NEXT(capture, pid_link), capture->process.pid);
}

struct capture *capture_find_live(struct captures *captures, pid_t pid)
{
        struct capture *capture = capture_first_of(captures, pid);

        while (capture && capture_has_ended(capture))
                capture = capture_next_of(capture);
        return capture;
}

struct capture *capture_find_by_id(struct captures *captures, const char *id)
{
        struct capture *capture = capture_first_of(captures, (pid_t)statedir_id_pid(id));

        while (capture && strcmp(capture->identity.id, id) != 0)
                capture = capture_next_of(capture);
        return capture;
}

void capture_set_image(struct capture *capture, uint64_t token)
{
        if (capture->image.token != 0 || token == 0)
                return;
        capture->image.token = token;
        writer_note(&capture->journal.writer, SIDECAR_IMAGE, 0, &token, sizeof(token));
}

void capture_hold(struct capture *capture)
{
        struct tracker *tracker = capture->captures->tracker;

        int r = tracker && capture->process.pidfd >= 0 ? tracker_hold(tracker, capture->process.pid)
                                                       : 0;
        if (r < 0 && r != -ESRCH)
                capture_warn(capture, "BPF cannot watch pid %d: %s", capture->process.pid,
                             strerror(-r));
}

void capture_schedule(struct capture *capture, uint64_t delay)
{
        if (delay != TIME_NEVER)
                timer_hasten(capture->schedule.timer, delay);
}

void capture_advance(struct capture *capture, uint64_t time, enum clock_kind clock)
{
        if (capture_has_dump(capture))
                capture->code.dump_time =
                        max_u64(capture->code.dump_time,
                                timekeeper_convert(capture_timekeeper(capture), time, clock,
                                                   capture->journal.dump_clock));
}

static bool is_dirty(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->dirty)
                        return true;
        return journal_is_dirty(&capture->journal);
}

bool capture_has_unread(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream_has_news(stream))
                        return true;
        return capture->schedule.backlog.n_items > 0;
}

bool capture_has_work(const struct capture *capture)
{
        return capture_has_ended(capture) || is_dirty(capture) || capture_has_unread(capture) ||
               !code_is_masked(&capture->code);
}

bool capture_is_observed(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->observer && stream->connection &&
                    !stream->connection->has_hung_up(stream->connection))
                        return true;
        return false;
}

bool capture_catch_up(struct capture *capture, uint64_t time)
{
        /* An observer itself waits for the process's last records, before it sends its own. */
        bool ending = capture_has_ended(capture) && capture->end.noticed <= time &&
                      !capture->sharing.awaited &&
                      !(capture->end.recorded && capture_is_observed(capture));

        /* Profilers cannot read the dump in the middle of a roll. */
        if (capture->upkeep.roll_began > 0 && capture->upkeep.roll_began <= time)
                return false;

        /* What came later does not count, or a busy host would never be caught up. */
        if (capture->schedule.caught_up >= time && !ending)
                return true;

        bool behind = capture->lineage.inheritance || capture_has_unread(capture) ||
                      (capture->journal.error == 0 && (ending || is_dirty(capture)));
        if (behind)
                capture_schedule(capture, 0);
        else
                capture->schedule.caught_up = time;
        return !behind;
}

static void settle_stream(struct stream *stream, int error)
{
        struct journal *journal = &stream->capture->journal;

        if (error == 0) {
                journal->shared->records_stored += stream->in_batch;
                stream->dirty = false;
        } else if (stream->in_batch > 0) {
                if (!stream->observer)
                        journal_count_loss(journal, LOSS_DISK, stream->in_batch);
                stream->discarded += stream->in_batch;
                stream->discard_error = error;
        }
        stream->in_batch = 0;
        if (stream->source && stream->source->ops->publish)
                stream->source->ops->publish(stream);
}

/* Cursors go with the records, so that after a crash either all count or none. */
static int write_with_cursors(struct capture *capture)
{
        struct journal *journal = &capture->journal;
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link) {
                stream->cursor.dump_time = capture->code.dump_time;
                if (stream->dirty)
                        writer_add(&journal->writer, SIDECAR_CURSOR,
                                   (stream->open ? SIDECAR_CURSOR_OPEN : 0) |
                                           (stream->observer ? SIDECAR_CURSOR_OBSERVER : 0),
                                   &stream->cursor, sizeof(stream->cursor));
        }

        int r = journal_commit(journal, capture_has_ended(capture));
        if (r < 0)
                code_lose_batch(&capture->code, &journal->shared->batch.failed);
        return r;
}

int capture_commit(struct capture *capture)
{
        struct stream *stream;
        int r = 0;

        code_restate_bursts(&capture->code, false);
        if (capture->code.bursts.deadline > 0)
                capture_schedule(capture, excess_u64(capture->code.bursts.deadline,
                                                     now_ns(CLOCK_MONOTONIC)));
        code_mask(&capture->code);
        /* Before the cursors that pass over their records, and again if the commit adds to them. */
        journal_save_gaps(&capture->journal);
        if (is_dirty(capture))
                r = capture->journal.error = quota_allows_commit(&capture->journal.quota)
                                                     ? write_with_cursors(capture)
                                                     : -EDQUOT;
        journal_save_gaps(&capture->journal);
        TAILQ_FOREACH(stream, &capture->streams, link)
                settle_stream(stream, r);
        return r;
}

bool capture_lacks_source(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->open && !stream->source)
                        return true;
        return false;
}

void capture_confirm(struct capture *capture)
{
        if (capture_has_dump(capture) && !capture->lineage.inheritance &&
            !capture_has_work(capture) && !capture_lacks_source(capture) &&
            quota_allows_commit(&capture->journal.quota))
                write_with_cursors(capture);
}

void capture_end(struct capture *capture, enum end_reason reason, uint64_t time)
{
        if (capture_has_ended(capture))
                return;

        capture->end.reason = reason;
        capture->end.time = time;
        capture->end.noticed = now_ns(CLOCK_MONOTONIC);
        capture->end.watch = sd_event_source_disable_unref(capture->end.watch);
        capture_schedule(capture, 0);
}

void capture_check_clock(struct capture *capture)
{
        const struct timekeeper *keeper = capture_timekeeper(capture);

        if (capture_has_lost_clock(capture))
                capture_end(capture, END_SUSPEND,
                            anchor_get(&keeper->former, capture->identity.timeline));
}

/* A fork that only led to an exec is no history worth keeping. */
static bool is_mere_launch(const struct capture *capture)
{
        return capture->end.reason == END_EXEC && capture->lineage.forked &&
               !capture_has_dump(capture) && capture->journal.quota.item->n_children == 0;
}

int capture_record_end(struct capture *capture)
{
        struct journal *journal = &capture->journal;
        uint64_t end = max_u64(capture->end.time, journal->latest + 1);

        if (capture->end.recorded || is_mere_launch(capture))
                return 0;

        /* Nothing may hold the end back, not even a placeholder on a full disk. */
        if (journal->error < 0)
                capture->code.unmasked = (struct range){ 0 };
        else
                code_restate_bursts(&capture->code, true);
        writer_add(&journal->writer, SIDECAR_END, capture->end.reason, &end, sizeof(end));
        int r = capture_commit(capture);
        capture->end.recorded = r == 0;
        return r;
}

void capture_finish(struct capture *capture)
{
        struct journal *journal = &capture->journal;

        if (!capture->end.recorded && is_mere_launch(capture)) {
                io_remove_tree(journal->path);
                return;
        }

        /* If a roll has failed half-way and fails again, the next daemon completes it. */
        if (roll_settle(journal->path, &journal->writer) == 0)
                fchmod(journal->writer.sidecar_fd, STATEDIR_FINISHED_MODE);
        quota_deinit(&journal->quota, true);
}
