/* SPDX-License-Identifier: MIT */
#include "server/capture/recover.h"

#include <sys/stat.h>

#include "base/now.h"
#include "base/text.h"
#include "server/capture/inherit.h"
#include "server/capture/sharing.h"
#include "server/capture/stream.h"
#include "store/roll.h"
#include "store/statedir.h"

static int restore_cursor(struct capture *capture, const struct sidecar_entry *entry)
{
        struct sidecar_cursor cursor = SIDECAR_BODY(entry, struct sidecar_cursor);
        struct stream *stream = stream_find(capture, cursor.stream);

        int r = stream ? 0 : stream_new(capture, cursor.stream, &stream);
        if (r < 0)
                return r;
        stream->cursor = cursor;
        capture->code.dump_time = max_u64(capture->code.dump_time, cursor.dump_time);
        stream->last_active = now_ns(CLOCK_MONOTONIC);
        stream->open = entry->detail & SIDECAR_CURSOR_OPEN;
        stream->observer = entry->detail & SIDECAR_CURSOR_OBSERVER;
        return 0;
}

static int restore_entry(struct capture *capture, const struct sidecar_entry *entry)
{
        switch (entry->type) {
        case SIDECAR_CURSOR:
                return restore_cursor(capture, entry);
        case SIDECAR_IMAGE:
                capture->image.token = SIDECAR_BODY(entry, uint64_t);
                return 0;
        case SIDECAR_PARENT:
                capture->lineage.parent = SIDECAR_BODY(entry, struct sidecar_parent);
                capture->lineage.parent.id[sizeof(capture->lineage.parent.id) - 1] = '\0';
                capture->lineage.forked = true;
                quota_keep_parent(&capture->journal.quota, &capture->lineage.parent);
                return 0;
        case SIDECAR_INHERITED:
                capture->lineage.inherited = true;
                quota_keep_parent(&capture->journal.quota, NULL);
                return 0;
        default:
                return 0;
        }
}

static int restore(struct capture *capture, const struct history *history)
{
        struct bytes entries = history->files.entries;
        struct stream *stream;
        int r = 0;

        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&entries, &entry);)
                r = restore_entry(capture, &entry);
        TAILQ_FOREACH(stream, &capture->streams, link)
                stream->latest = history_last_commit(history);
        return r;
}

static struct bytes find_views(const struct history *history)
{
        struct bytes entries = history->files.entries, views = { 0 };

        for (struct sidecar_entry entry; sidecar_take_entry(&entries, &entry);)
                if (entry.type == SIDECAR_VIEWS)
                        views = entry.body;
        return views;
}

/* It gets the recorded credentials, so that a change while no daemon watched is noticed. */
static void find_process(const struct identity *identity, struct process *process)
{
        struct proc_credentials recorded = { identity->uid, identity->gid, identity->dumpable };
        pid_t pid = (pid_t)identity->pid;

        if (process_init(process, pid) < 0 || process->start_ticks != identity->start_ticks) {
                process_deinit(process);
                process_init_gone(process, pid, &recorded);
        }
        process->credentials = recorded;
}

static int take_up(struct captures *captures, const struct history *history)
{
        CLEANUP(process_deinit) struct process process;
        const struct clock_map *clocks = &history->meta.clocks;
        struct capture *capture;

        find_process(&history->identity, &process);
        struct capture *rival = capture_find_live(captures, process.pid);

        int r = capture_resume(captures, &process, history, &capture);
        if (r < 0)
                return r;
        r = restore(capture, history);
        if (r < 0) {
                streams_free(capture);
                capture_free(capture);
                return r;
        }

        /* Its rings hold stamps from since then. */
        if (!timekeeper_adopt(captures->journals.timekeeper,
                              &clocks->anchors[clocks->n_anchors - 1]))
                capture->era = 0;
        capture_check_clock(capture);
        /* The bursts that it restates may have an observer's patches, which are later than the
         * dump. */
        if (capture->code.bursts.deadline > 0)
                capture_advance(capture, history->latest_fact, capture->identity.timeline);
        if (capture_has_dump(capture))
                inherit_start(capture, timekeeper_convert(captures->journals.timekeeper,
                                                          capture->journal.latest,
                                                          capture->identity.timeline,
                                                          capture->journal.dump_clock));

        if (capture->process.pidfd < 0) {
                capture_end(capture, END_UNSEEN, capture_now(capture));
        } else if (rival) {
                /* The daemon died between a process's new image and the end of its old one. */
                bool newer = capture->identity.begin > rival->identity.begin;

                capture_end(newer ? rival : capture, END_EXEC,
                            (newer ? capture : rival)->identity.begin);
        } else {
                capture_hold(capture);
        }
        sharing_restore(capture, find_views(history), history_last_commit(history));
        if (history->meta.losses.counts[LOSS_CAP] > 0 || history->meta.losses.counts[LOSS_DISK] > 0)
                sharing_refill(capture);
        return 0;
}

/* Only cuts off what was never committed: this boot's clocks mean nothing to it. */
static int seal(struct captures *captures, const struct history *history)
{
        CLEANUP(writer_deinit) struct writer writer = WRITER_INIT(&captures->journals.batch);

        int r = writer_resume(&writer, history) ?: roll_settle(history->path, &writer);
        if (r == 0 && fchmod(writer.sidecar_fd, STATEDIR_FINISHED_MODE) < 0)
                r = negative_errno();
        return r;
}

static int recover_one(struct captures *captures, const char *path)
{
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(freep) char *socket = text_escape(captures->socket);
        struct history_scope scope = { TIME_NEVER, ACCESS_MAP, ACCESS_NONE, .so_far = true };

        int r = socket ? history_open_part(path, scope, &history) : -ENOMEM;
        if (r < 0)
                return r;

        if (!identity_is_of_this_boot(&history->identity))
                return seal(captures, history);
        if (!history->provenance.socket || strcmp(history->provenance.socket, socket) != 0)
                return 0;
        return history->meta.end != TIME_NEVER ? seal(captures, history)
                                               : take_up(captures, history);
}

static int visit(const char *path, const char *id, void *userdata)
{
        if (statedir_is_finished(path))
                return 0;

        int r = recover_one(userdata, path);
        if (r < 0 && r != -ENODATA)
                log_warning("cannot take up the capture %s: %s", path, history_strerror(r));
        return 0;
}

void recover_captures(struct captures *captures)
{
        int r = statedir_walk(captures->journals.disk->directory.path, visit, captures);

        if (r < 0)
                log_warning("cannot search %s for unfinished captures: %s",
                            captures->journals.disk->directory.path, strerror(-r));
}
