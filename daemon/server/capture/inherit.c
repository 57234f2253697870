/* SPDX-License-Identifier: MIT */
#include "server/capture/inherit.h"

#include "base/now.h"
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
        bool incomplete; /* an ancestor may have more to store, so readers must still go by it */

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
        struct inheritance *inheritance = STEAL(capture->lineage.inheritance);

        if (inheritance && inheritance->reading)
                inheritance->capture = NULL;
        else if (inheritance)
                inheritance_free(inheritance);
}

void inherit_refer(struct capture *capture, const char *parent_id, uint64_t time)
{
        snprintf(capture->lineage.parent.id, sizeof(capture->lineage.parent.id), "%s", parent_id);
        capture->lineage.parent.time = time;
        quota_keep_parent(&capture->journal.quota, capture->lineage.parent.id);
        writer_note(&capture->journal.writer, SIDECAR_PARENT, 0, &capture->lineage.parent,
                    sizeof(capture->lineage.parent));
}

void inherit_from_fork(struct capture *child, const struct capture *parent)
{
        child->lineage.forked = true;
        if (capture_has_dump(parent) || capture_has_parent(parent))
                inherit_refer(child, parent->identity.id, child->identity.begin);
        regions_copy(&child->regions, &parent->regions);
}

bool inherit_verify(struct captures *captures, const char *parent_id, uid_t uid, uint64_t image,
                    struct identity *ret_identity)
{
        const struct capture *parent = capture_find_by_id(captures, parent_id);
        CLEANUP(freep) char *path = NULL;
        struct identity identity;
        uint64_t parent_image;

        if (parent) {
                identity = parent->identity;
                parent_image = parent->image.token;
        } else if (statedir_find(captures->journals.disk->directory.path, parent_id, &path) < 0 ||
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

        inheritance->error = history_open_so_far(inheritance->path, &inheritance->history);
}

static void on_history_read(struct job *job)
{
        struct inheritance *inheritance = (struct inheritance *)job;

        inheritance->reading = false;
        if (inheritance->capture)
                capture_schedule(inheritance->capture, 0);
        else
                inheritance_free(inheritance);
}

void inherit_start(struct capture *capture, uint64_t dump_time)
{
        if (!capture_has_parent(capture) || capture->lineage.inherited ||
            capture->lineage.inheritance)
                return;

        CLEANUP(freep) struct inheritance *inheritance = malloc(sizeof(*inheritance));
        if (!inheritance)
                return;

        *inheritance = (struct inheritance){
                .job = { .run = read_history, .done = on_history_read },
                .capture = capture,
                .began = now_ns(CLOCK_MONOTONIC),
                .dump_time = dump_time,
                .path = strdup(capture->journal.path),
        };
        if (inheritance->path)
                capture->lineage.inheritance = STEAL(inheritance);
        capture_schedule(capture, 0);
}

static uint64_t start_reading(struct inheritance *inheritance)
{
        struct capture *capture = inheritance->capture, *ancestor = capture;
        bool patient = now_ns(CLOCK_MONOTONIC) - inheritance->began < PARENT_WAIT;

        /* What they reported before the fork may still be in their rings. */
        inheritance->incomplete = false;
        for (unsigned depth = 0;
             depth++ < HISTORY_ANCESTORS_MAX && !ancestor->lineage.inherited &&
             (ancestor = capture_find_by_id(capture->captures, ancestor->lineage.parent.id));) {
                if (ancestor->lineage.inheritance)
                        return QUEUE_INTERVAL;

                bool behind = !capture_catch_up(ancestor, inheritance->began);
                if (behind && patient)
                        return RETRY_INTERVAL;
                inheritance->incomplete |= behind || capture_lacks_source(ancestor);
        }
        if (charge_init(&inheritance->charge, &capture->captures->loop->users,
                        capture->identity.uid, RESOURCE_INHERITANCES, 1, INHERITANCES_PER_USER) < 0)
                return QUEUE_INTERVAL;

        if (inheritance->incomplete)
                journal_suspect_loss(&capture->journal);
        capture_commit(capture);
        inheritance->reading = true;
        jobs_start(capture->captures->loop->jobs, &inheritance->job);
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
        struct fact fact = { version->begin, version->address, .size = version->size,
                             .type = FACT_LOAD, .detail = ORIGIN_INHERITED };
        bool live = version->end >= inheritance->history->meta.end;
        struct function function;

        if (!history_is_borrowed(version) || version->revision != 0 || live != live_pass)
                return 0;
        if (live)
                capture_advance(capture, inheritance->dump_time, capture->journal.dump_clock);
        else
                capture_advance(capture, version->begin, capture->identity.timeline);

        /* An earlier daemon may have got this far. */
        int r = model_subject(&capture->code.model, &fact)
                        ? 0
                        : history_read(inheritance->history, version, &function)
                                  ?: code_inherit(&capture->code, &fact, &function);
        fact.type = FACT_UNLOAD;
        return r < 0 || live ? r : model_apply(&capture->code.model, &fact);
}

/* The parent's gaps need a copy too, and the dump has to hear of the capture's own. */
static void copy_gaps(struct inheritance *inheritance)
{
        const struct history *history = inheritance->history;
        struct code *code = &inheritance->capture->code;

        for (size_t i = 0; i < history->timeline.n_gaps; i++) {
                const struct gap *gap = &history->timeline.gaps[i];
                struct fact fact = fact_gap(gap->address, gap->size, gap->begin, gap->begin);

                if (gap->begin < gap->end &&
                    (gap->begin == history->identity.begin || gap->end >= history->meta.end))
                        code_lose(code, &fact);
        }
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
               writer_pending(&capture->journal.writer) < TURN_BYTES;
             inheritance->next++)
                r = copy_version(inheritance, &timeline->versions[inheritance->next % count],
                                 inheritance->next >= count);

        bool complete = r == 0 && inheritance->next == 2 * count;
        if (complete)
                copy_gaps(inheritance);
        if (complete && !inheritance->incomplete)
                writer_add(&capture->journal.writer, SIDECAR_INHERITED, 0, NULL, 0);

        int committed = capture_commit(capture);
        if (r < 0 || committed < 0)
                return r < 0 ? r : committed;
        if (complete && !inheritance->incomplete)
                quota_keep_parent(&capture->journal.quota, "");
        return complete;
}

static void wake_next(struct captures *captures, uid_t uid)
{
        unsigned n_woken = 0;
        struct capture *capture;

        TAILQ_FOREACH(capture, &captures->all, link)
                if (capture->lineage.inheritance && !capture->lineage.inheritance->charge.user &&
                    capture->identity.uid == uid && n_woken++ < INHERITANCES_PER_USER)
                        capture_schedule(capture, 0);
}

uint64_t inherit_turn(struct capture *capture)
{
        struct inheritance *inheritance = capture->lineage.inheritance;

        if (inheritance->reading)
                return TIME_NEVER;
        if (!inheritance->charge.user)
                return start_reading(inheritance);

        int r = inheritance->error < 0 ? inheritance->error : copy_some(inheritance);
        if (r == 0)
                return 0;
        if (r < 0) {
                capture_warn(capture, "the dump of %s lacks code inherited from %s: %s",
                             capture->identity.id, capture->lineage.parent.id, strerror(-r));
                journal_suspect_loss(&capture->journal);
        }

        capture_advance(capture, inheritance->dump_time, capture->journal.dump_clock);
        capture->lineage.inherited = true;
        inherit_cancel(capture);
        wake_next(capture->captures, capture->identity.uid);
        return 0;
}
