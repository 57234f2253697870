/* SPDX-License-Identifier: MIT */
#include "server/recover.h"

#include <sys/stat.h>

#include "base/now.h"
#include "base/text.h"
#include "server/inherit.h"
#include "server/regions.h"
#include "server/stream.h"
#include "server/watch.h"
#include "store/statedir.h"

static int restore_cursor(struct capture *capture, const struct sidecar_entry *entry)
{
        struct sidecar_cursor cursor = SIDECAR_BODY(entry, struct sidecar_cursor);
        struct stream *stream = stream_find(capture, cursor.stream);

        int r = stream ? 0 : stream_new(capture, cursor.stream, &stream);
        if (r < 0)
                return r;
        stream->cursor = cursor;
        stream->last_active = now_ns(CLOCK_MONOTONIC);
        stream->open = entry->detail & SIDECAR_CURSOR_OPEN;
        return 0;
}

static int restore_entry(struct capture *capture, const struct sidecar_entry *entry)
{
        switch (entry->type) {
        case SIDECAR_CURSOR:
                return restore_cursor(capture, entry);
        case SIDECAR_IMAGE:
                capture->image = SIDECAR_BODY(entry, uint64_t);
                return 0;
        case SIDECAR_PARENT:
                capture->parent = SIDECAR_BODY(entry, struct sidecar_parent);
                capture->parent.id[sizeof(capture->parent.id) - 1] = '\0';
                capture->forked = true;
                disk_keep_parent(capture, capture->parent.id);
                return 0;
        case SIDECAR_INHERITED:
                capture->inherited = true;
                disk_keep_parent(capture, "");
                return 0;
        default:
                return 0;
        }
}

/* The history leaves these out, as long as the copying is incomplete. */
static int restore_partial_copy(struct capture *capture, const struct history *history)
{
        struct bytes entries = history->entries;
        int r = 0;

        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&entries, &entry);) {
                struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
                struct range range = { load.address, load.address + load.code_size, load.time,
                                       sidecar_entry_offset(&entry, history->sidecar.data) };

                if (entry.type == SIDECAR_LOAD && entry.detail == ORIGIN_INHERITED &&
                    range.start < range.end &&
                    !rangemap_first_in(&capture->functions, range.start, range.end))
                        r = rangemap_insert(&capture->functions, &range);
        }
        return r;
}

static int restore(struct capture *capture, const struct history *history)
{
        const struct timeline *timeline = &history->timeline;
        struct bytes entries = history->entries;
        int r = 0;

        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&entries, &entry);)
                r = restore_entry(capture, &entry);

        for (size_t i = 0; r == 0 && i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];

                if (version->end == TIME_NEVER && version->depth == 0)
                        r = rangemap_insert(&capture->functions,
                                            &(struct range){ version->address,
                                                             version->address + version->size,
                                                             version->begin, version->locator });
        }
        if (r == 0 && capture->parent.id[0] && !capture->inherited)
                r = restore_partial_copy(capture, history);
        for (size_t i = 0; r == 0 && i < timeline->n_regions; i++)
                if (timeline->regions[i].end == TIME_NEVER)
                        r = regions_restore(capture, &timeline->regions[i]);
        return r;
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

static int take_up(struct server *server, const struct history *history)
{
        CLEANUP(process_deinit) struct process process;
        const struct clock_map *clocks = &history->clocks;
        struct capture *capture;

        find_process(&history->identity, &process);
        struct capture *rival = capture_find_live(server, process.pid);

        int r = capture_resume(server, &process, history, &capture);
        if (r < 0)
                return r;
        r = restore(capture, history);
        if (r < 0) {
                capture_free(capture);
                return r;
        }

        /* Its rings hold stamps from since then. */
        timekeeper_adopt(&server->timekeeper, &clocks->anchors[clocks->n_anchors - 1]);
        if (capture_has_dump(capture))
                inherit_start(capture,
                              timekeeper_convert(&server->timekeeper, capture->latest,
                                                 capture->identity.timeline, capture->dump_clock));

        if (capture->process.pidfd < 0) {
                capture_end(capture, END_UNSEEN, capture_now(capture));
        } else if (rival) {
                /* The daemon died between a process's new image and the end of its old one. */
                bool newer = capture->identity.begin > rival->identity.begin;

                capture_end(newer ? rival : capture, END_EXEC,
                            (newer ? capture : rival)->identity.begin);
        } else {
                watch_hold(capture);
        }
        return 0;
}

/* Only cuts off what was never committed: this boot's clocks mean nothing to it. */
static int seal(struct server *server, const struct history *history)
{
        CLEANUP(writer_deinit) struct writer writer = WRITER_INIT(&server->batch);

        int r = writer_resume(&writer, history);
        if (r == 0 && fchmod(writer.sidecar_fd, STATEDIR_FINISHED_MODE) < 0)
                r = negative_errno();
        return r;
}

static int recover_one(struct server *server, const char *path)
{
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(freep) char *socket = text_escape(server->client_listener.path);

        int r = socket ? history_open(path, &history) : -ENOMEM;
        if (r < 0)
                return r;

        if (!identity_is_of_this_boot(&history->identity))
                return seal(server, history);
        if (!history->socket || strcmp(history->socket, socket) != 0)
                return 0;
        return history->end != TIME_NEVER ? seal(server, history) : take_up(server, history);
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

void recover_captures(struct server *server)
{
        int r = statedir_walk(server->place.path, visit, server);

        if (r < 0)
                log_warning("cannot search %s for unfinished captures: %s", server->place.path,
                            strerror(-r));
}
