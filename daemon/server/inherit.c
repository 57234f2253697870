/* SPDX-License-Identifier: MIT */
#include "server/inherit.h"

#include "base/now.h"
#include "server/code.h"
#include "server/regions.h"
#include "server/stream.h"
#include "server/turn.h"
#include "store/statedir.h"

#define TURN_BYTES (256 * KIB)
#define RETRY_INTERVAL NS_PER_MS
#define QUEUE_INTERVAL (200 * NS_PER_MS) /* a fallback: each that is done wakes the next */
#define PARENT_WAIT (2 * NS_PER_S)

/* Each takes memory in proportion to the parent's history. */
#define INHERITANCES_PER_USER 2

struct inheritance {
        struct job job;
        struct capture *capture; /* NULL if it went while the job ran */
        struct charge charge;
        uint64_t began;
        uint64_t dump_time;
        bool reading;

        char *path;
        struct history *history; /* the capture's own, which takes in the parent's */
        int error;
        size_t next; /* counts through the versions twice */
};

static void inheritance_free(struct inheritance *inheritance)
{
        charge_deinit(&inheritance->charge);
        history_free(inheritance->history);
        free(inheritance->path);
        free(inheritance);
}

void inherit_cancel(struct capture *capture)
{
        struct inheritance *inheritance = STEAL(capture->inheritance);

        if (inheritance && inheritance->reading)
                inheritance->capture = NULL;
        else if (inheritance)
                inheritance_free(inheritance);
}

void inherit_refer(struct capture *capture, const char *parent_id, uint64_t time)
{
        snprintf(capture->parent.id, sizeof(capture->parent.id), "%s", parent_id);
        capture->parent.time = time;
        disk_keep_parent(capture, capture->parent.id);
        writer_note(&capture->writer, SIDECAR_PARENT, 0, &capture->parent, sizeof(capture->parent));
}

void inherit_from_fork(struct capture *child, const struct capture *parent)
{
        child->forked = true;
        /* A parent without a dump has added nothing, so chains stay short. */
        if (capture_has_dump(parent))
                inherit_refer(child, parent->identity.id, child->identity.begin);
        else if (parent->parent.id[0])
                inherit_refer(child, parent->parent.id, parent->parent.time);
        regions_copy(child, parent);
}

bool inherit_verify(struct server *server, const char *parent_id, uid_t uid, uint64_t image,
                    struct identity *ret_identity)
{
        const struct capture *parent = capture_find_by_id(server, parent_id);
        CLEANUP(freep) char *path = NULL;
        struct identity identity;
        uint64_t parent_image;

        if (parent) {
                identity = parent->identity;
                parent_image = parent->image;
        } else if (statedir_find(server->place.path, parent_id, &path) < 0 ||
                   statedir_read_head(path, &identity, &parent_image) < 0) {
                return false;
        }
        *ret_identity = identity;
        return identity.uid == uid && image != 0 && image == parent_image &&
               identity_is_of_this_boot(&identity);
}

static void read_history(struct job *job)
{
        struct inheritance *inheritance = (struct inheritance *)job;

        inheritance->error = history_open(inheritance->path, &inheritance->history);
}

static void on_history_read(struct job *job)
{
        struct inheritance *inheritance = (struct inheritance *)job;

        inheritance->reading = false;
        if (inheritance->capture)
                turn_schedule(inheritance->capture);
        else
                inheritance_free(inheritance);
}

void inherit_start(struct capture *capture, uint64_t dump_time)
{
        if (!capture->parent.id[0] || capture->inherited || capture->inheritance)
                return;

        CLEANUP(freep) struct inheritance *inheritance = malloc(sizeof(*inheritance));
        if (!inheritance)
                return;

        *inheritance = (struct inheritance){
                .job = { .run = read_history, .done = on_history_read },
                .capture = capture,
                .began = now_ns(CLOCK_MONOTONIC),
                .dump_time = dump_time,
                .path = strdup(capture->path),
        };
        if (inheritance->path)
                capture->inheritance = STEAL(inheritance);
        turn_schedule(capture);
}

/* A parent that has not called since an earlier daemon died still has its ring to itself. */
static bool has_unreachable_ring(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->open && !stream_has_source(stream))
                        return true;
        return false;
}

static uint64_t start_reading(struct inheritance *inheritance)
{
        struct capture *capture = inheritance->capture;

        struct capture *parent = capture_find_by_id(capture->server, capture->parent.id);

        /* What the parent reported before the fork may still be in its ring. */
        bool behind = parent && (parent->inheritance || !turn_catch_up(parent, inheritance->began));
        if (behind && parent->inheritance)
                return QUEUE_INTERVAL;
        if (behind && now_ns(CLOCK_MONOTONIC) - inheritance->began < PARENT_WAIT)
                return RETRY_INTERVAL;
        if (charge_init(&inheritance->charge, &capture->server->users, capture->identity.uid,
                        RESOURCE_INHERITANCES, 1, INHERITANCES_PER_USER) < 0)
                return QUEUE_INTERVAL;

        if (behind || (parent && has_unreachable_ring(parent)))
                capture_suspect_loss(capture);

        capture_commit(capture);
        inheritance->reading = true;
        jobs_start(capture->server->jobs, &inheritance->job);
        return TIME_NEVER;
}

/*
 * In the dump, live code is dated at the first call: perf lets any mprotect() from before the
 * marker hide what is older. Code that was unmapped by then goes first, with the time of the fork.
 */
static int copy_version(struct inheritance *inheritance, const struct version *version,
                        bool live_pass)
{
        struct capture *capture = inheritance->capture;
        bool live = version->end >= inheritance->history->end;
        struct moment moment = { version->begin, inheritance->dump_time };
        struct function function;

        if (version->depth == 0 || live != live_pass)
                return 0;
        if (!live)
                moment.dump_time =
                        timekeeper_convert(&capture->server->timekeeper, version->begin,
                                           capture->identity.timeline, capture->dump_clock);

        /* An earlier daemon may have got this far. */
        bool copied =
                rangemap_first_in(&capture->functions, version->address, version->address + 1);

        int r = copied ? 0 : history_read(inheritance->history, version, &function);
        if (r == 0 && !copied)
                r = code_add(capture, &function, ORIGIN_INHERITED, &moment);
        if (!live)
                code_forget(capture, version->address, version->address + version->size,
                            version->begin);
        return r;
}

/* Returns 1 when all is copied. */
static int copy_some(struct inheritance *inheritance)
{
        struct capture *capture = inheritance->capture;
        const struct timeline *timeline = &inheritance->history->timeline;
        size_t count = timeline->n_versions;
        int r = 0;

        if (inheritance->history->parent_missing)
                return -ENOENT;

        for (; r == 0 && inheritance->next < 2 * count &&
               writer_pending(&capture->writer) < TURN_BYTES;
             inheritance->next++)
                r = copy_version(inheritance, &timeline->versions[inheritance->next % count],
                                 inheritance->next >= count);

        bool complete = r == 0 && inheritance->next == 2 * count;
        if (complete)
                writer_add(&capture->writer, SIDECAR_INHERITED, 0, NULL, 0);

        int committed = capture_commit(capture);
        if (r < 0 || committed < 0)
                return r < 0 ? r : committed;
        if (complete)
                disk_keep_parent(capture, "");
        return complete;
}

static void wake_next(struct server *server, uid_t uid)
{
        unsigned n_woken = 0;
        struct capture *capture;

        TAILQ_FOREACH(capture, &server->captures, link)
                if (capture->inheritance && !capture->inheritance->charge.user &&
                    capture->identity.uid == uid && n_woken++ < INHERITANCES_PER_USER)
                        turn_schedule(capture);
}

uint64_t inherit_turn(struct capture *capture)
{
        struct inheritance *inheritance = capture->inheritance;
        struct stream *stream;

        if (inheritance->reading)
                return TIME_NEVER;
        if (!inheritance->charge.user)
                return start_reading(inheritance);

        int r = inheritance->error < 0 ? inheritance->error : copy_some(inheritance);
        if (r == 0)
                return 0;
        if (r < 0) {
                capture_warn(capture, "the dump of %s lacks code inherited from %s: %s",
                             capture->identity.id, capture->parent.id, strerror(-r));
                capture_suspect_loss(capture);
        }

        TAILQ_FOREACH(stream, &capture->streams, link)
                stream->cursor.dump_time =
                        max_u64(stream->cursor.dump_time, inheritance->dump_time);
        capture->inherited = true;
        inherit_cancel(capture);
        wake_next(capture->server, capture->identity.uid);
        return 0;
}
