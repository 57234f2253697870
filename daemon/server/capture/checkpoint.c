/* SPDX-License-Identifier: MIT */
#include "server/capture/checkpoint.h"

#include "server/capture/sharing.h"
#include "server/capture/task.h"
#include "store/condense.h"

/* A load that is backdated by less is still later than the checkpoint of an idle capture. */
#define LATENESS (10 * NS_PER_S)

/* The head of a rolled sidecar, its table of gaps, and a commit with its cursors. */
#define FIXED_BYTES (2 * KIB)

struct forks {
        uint64_t *times;
        size_t count;
};

struct checkpointer {
        struct task task;
        char *path;
        struct forks forks;
        uint64_t live_bytes, bytecode_bytes;

        struct sidecar_checkpoint head;
        struct buffer condensed;
        uint64_t sidecar_size; /* how much that sums up */
};

static void forks_deinit(struct forks *forks)
{
        free(forks->times);
}

static int find_forks(const struct capture *capture, struct forks *forks)
{
        const struct quota *quota = &capture->journal.quota;

        return ledger_list_forks(&quota->disk->ledger, quota->item, &forks->times, &forks->count);
}

/* A child that came to light late may need more than the latest checkpoint has. */
static int open_history(const struct checkpointer *self, struct history **ret_history)
{
        struct history_scope scope = { TIME_NEVER, ACCESS_MAP, ACCESS_COPY, .so_far = true };

        int r = history_open_part(self->path, scope, ret_history);
        for (size_t i = 0; r == 0 && i < self->forks.count; i++) {
                scope.since = self->forks.times[i];
                if (metadata_covers(&(*ret_history)->meta, scope.since) ||
                    scope.since < (*ret_history)->files.header.whole_since)
                        continue;
                history_free(STEAL(*ret_history));
                r = history_open_part(self->path, scope, ret_history);
        }
        return r;
}

static int work(struct task *task)
{
        struct checkpointer *self = (struct checkpointer *)task;
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(extents_deinit) struct extents extents = { 0 };
        CLEANUP(forks_deinit) struct forks kept = { 0 };

        int r = open_history(self, &history);
        for (size_t i = 0; r == 0 && i < self->forks.count; i++)
                if (metadata_covers(&history->meta, self->forks.times[i]))
                        r = ARRAY_APPEND(kept.times, kept.count, self->forks.times[i]);
        if (r != 0)
                return r;

        self->head.time =
                max_u64(self->head.time, max_u64(history->meta.since, history->latest_fact));
        self->head.dump_size = history->meta.dump_size;
        self->sidecar_size = history->files.sidecar_size;
        r = condense(history, (struct condensation){ self->head.time, kept.times, kept.count },
                     &self->condensed)
                    ?: extents_init(&extents, buffer_bytes(&self->condensed), self->head.dump_size);
        if (r == 0)
                self->head.dump_bytes = extents_size(&extents, self->head.dump_size);
        return r;
}

/* Fails with -EAGAIN if a fork has come to light meanwhile that the checkpoint should have. */
static int check_forks(const struct checkpointer *self)
{
        CLEANUP(forks_deinit) struct forks now = { 0 };

        int r = find_forks(self->task.capture, &now);
        for (size_t i = 0, j = 0; r == 0 && i < now.count && now.times[i] < self->head.time; i++) {
                while (j < self->forks.count && self->forks.times[j] < now.times[i])
                        j++;
                if (j == self->forks.count || self->forks.times[j] != now.times[i])
                        r = -EAGAIN;
        }
        return r;
}

static int advance(struct task *task, int error)
{
        struct checkpointer *self = (struct checkpointer *)task;
        struct capture *capture = task->capture;
        struct writer *writer = &capture->journal.writer;
        struct upkeep *upkeep = &capture->upkeep;
        struct stream *stream;

        int r = error ?: check_forks(self)
                      ?: writer_add_checkpoint(writer, &self->head, buffer_bytes(&self->condensed),
                                               self->sidecar_size);
        if (r != 0)
                return r;

        /* Readers that begin here see no earlier cursor, table of gaps or list of views. */
        TAILQ_FOREACH(stream, &capture->streams, link)
                stream->dirty = true;
        capture->journal.table.outdated = true;
        capture->sharing.unrecorded |= capture->sharing.n_active > 0;
        sharing_record(capture);
        r = capture_commit(capture);
        if (r < 0)
                return r;

        writer_publish_checkpoint(writer, self->head.offset);
        upkeep->condensed_bytes = self->condensed.size;
        upkeep->condensed_functions = capture->code.n_functions;
        upkeep->condensed_bytecode = self->bytecode_bytes;
        upkeep->size_at_checkpoint = writer->sidecar_size + writer->dump_size;
        upkeep->overhead = excess_u64(self->condensed.size + self->head.dump_bytes + FIXED_BYTES,
                                      max_u64(self->live_bytes, capture->code.live_bytes));
        return 0;
}

static void deinit(struct task *task)
{
        struct checkpointer *self = (struct checkpointer *)task;

        free(self->path);
        forks_deinit(&self->forks);
        buffer_deinit(&self->condensed);
}

int checkpoint_start(struct capture *capture)
{
        static const struct task_ops ops = { work, advance, deinit };
        uint64_t settled = excess_u64(capture->schedule.caught_up, LATENESS);
        struct task *task;

        int r = task_new(capture, &ops, sizeof(struct checkpointer), &task);
        if (r != 0)
                return r;

        struct checkpointer *self = (struct checkpointer *)task;
        self->live_bytes = capture->code.live_bytes;
        self->bytecode_bytes = capture->code.bytecode_bytes;
        self->head.time = capture->identity.begin;
        if (settled > 0 && !capture_lacks_source(capture) && !capture_has_ended(capture))
                self->head.time = max_u64(self->head.time,
                                          capture_time(capture, settled, CLOCK_KIND_MONOTONIC));
        self->path = strdup(capture->journal.path);
        r = self->path ? find_forks(capture, &self->forks) : -ENOMEM;
        if (r < 0)
                task_free(task);
        else
                task_work(task);
        return r;
}
