/* SPDX-License-Identifier: MIT */
#include "server/capture/inherit.h"

#include "base/now.h"
#include "server/capture/youth.h"
#include "store/statedir.h"
#include "store/versions.h"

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
        bool whole; /* else only what the child has changed is copied */
        bool reading;
        bool incomplete; /* an ancestor may have more to store, so readers must still go by it */

        char *path;
        struct history *history; /* the capture's own, which takes in the parent's */
        int error;
        size_t next; /* version */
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
        quota_keep_parent(&capture->journal.quota, &capture->lineage.parent);
        writer_note(&capture->journal.writer, SIDECAR_PARENT, 0, &capture->lineage.parent,
                    sizeof(capture->lineage.parent));
}

void inherit_from_fork(struct capture *child, const struct capture *parent, bool with_code)
{
        child->lineage.forked = true;
        if (with_code && (capture_has_dump(parent) || capture_has_parent(parent)))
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
        struct history_scope scope = { 0, ACCESS_NONE, ACCESS_COPY, .so_far = true };

        inheritance->error = history_open_part(inheritance->path, scope, &inheritance->history);
        if (inheritance->error == 0 && !inheritance->whole)
                inheritance->whole = youth_copy_is_small(inheritance->history);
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

static void begin(struct capture *capture)
{
        CLEANUP(freep) struct inheritance *inheritance = malloc(sizeof(*inheritance));
        if (!inheritance)
                return;

        *inheritance = (struct inheritance){
                .job = { .run = read_history, .done = on_history_read },
                .capture = capture,
                .began = now_ns(CLOCK_MONOTONIC),
                .path = strdup(capture->journal.path),
        };
        if (inheritance->path)
                capture->lineage.inheritance = STEAL(inheritance);
        capture_schedule(capture, 0);
}

void inherit_review(struct capture *capture)
{
        bool pending = capture->code.partial && !capture->lineage.inherited;

        if (capture->regions.young && youth_is_over(capture)) {
                regions_mature(&capture->regions);
                capture_schedule(capture, 0);
        }
        if (pending && !capture->lineage.inheritance &&
            (capture->code.missed || !capture->lineage.large || youth_needs_copy(capture)))
                begin(capture);
        if ((pending || capture->regions.young) && !capture_has_ended(capture))
                capture_schedule(capture, youth_left(capture) + RETRY_INTERVAL);
}

void inherit_start(struct capture *capture, uint64_t dump_time)
{
        if (!capture_has_parent(capture) || capture->lineage.inherited)
                return;

        /* perf lets any mprotect() from before the marker hide what is older. */
        capture_advance(capture, dump_time, capture->journal.dump_clock);
        capture->code.partial = true;
        capture->lineage.large = !youth_copy_seems_small(capture);
        inherit_review(capture);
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
        inheritance->whole = youth_needs_copy(capture);
        if (charge_init(&inheritance->charge, &capture->captures->loop->users,
                        capture->identity.uid, RESOURCE_INHERITANCES, 1, INHERITANCES_PER_USER) < 0)
                return QUEUE_INTERVAL;

        capture_commit(capture);
        inheritance->reading = true;
        jobs_start(capture->captures->loop->jobs, &inheritance->job);
        return TIME_NEVER;
}

static bool is_in_model(const struct code *code, const struct version *version)
{
        const struct range *found =
                rangemap_at(&code->model.layers[LAYER_FUNCTIONS], version->address);

        return found && found->start == version->address &&
               found->end - found->start == version->size;
}

static int copy_version(struct inheritance *inheritance, const struct version *version)
{
        const struct history *history = inheritance->history;
        struct code *code = &inheritance->capture->code;
        bool ended = version->end < history->meta.end, revised = version->revision != 0;
        struct function function;

        if (!history_is_borrowed(version))
                return 0;
        /* The dump has no stubs, as it has no code that has ended. */
        ended |= version->observed;
        /* perf has the name all the same, if it saw the fork. */
        if (ended && !version_is_auxiliary(version))
                code_note_stale(code, version->address, version->address + version->size);

        /* A whole copy restates it again, since readers ignore records from before its LOAD. */
        if (revised && (ended || (!inheritance->whole && is_in_model(code, version))))
                return 0;
        /* An earlier daemon may have got this far. */
        if (!revised && (!inheritance->whole || (!ended && is_in_model(code, version))))
                return 0;

        int r = history_read(history, version, &function);
        if (r < 0)
                return r;
        if (ended)
                return code_inherit_past(code, version->begin, &function);
        return code_inherit(code, revised ? SIDECAR_RESTATED : SIDECAR_LOAD, version->begin,
                            &function);
}

/* The parent's gaps need a copy too, and the capture's own may have taken inherited functions. */
static void copy_gaps(struct inheritance *inheritance)
{
        const struct history *history = inheritance->history;
        struct code *code = &inheritance->capture->code;

        for (size_t i = 0; i < history->timeline.n_gaps; i++) {
                const struct gap *gap = &history->timeline.gaps[i];
                struct fact fact = fact_gap(gap->address, gap->size, gap->begin, gap->begin);

                if (inheritance->whole && gap->begin == history->identity.begin &&
                    gap->begin < gap->end)
                        journal_add_gap(code->journal, &fact);
                if (gap->end >= history->meta.end)
                        code_adopt(code, &fact, (struct stored){ 0 });
        }
        code_review_masks(code);
}

/* The model could not tell these from moves and patches of inherited code. */
static void count_unmatched(struct inheritance *inheritance)
{
        const struct history *history = inheritance->history;

        journal_count_loss(&inheritance->capture->journal, LOSS_UNMATCHED,
                           excess_u64(history->timeline.n_unmatched,
                                      history->meta.losses.counts[LOSS_UNMATCHED]));
}

/* Returns 1 when all is copied. */
static int copy_some(struct inheritance *inheritance)
{
        struct capture *capture = inheritance->capture;
        const struct timeline *timeline = &inheritance->history->timeline;
        int r = 0;

        if (inheritance->history->parent_missing)
                return -ENOENT;

        while (r == 0 && inheritance->next < timeline->n_versions &&
               writer_pending(&capture->journal.writer) < TURN_BYTES)
                r = copy_version(inheritance, &timeline->versions[inheritance->next++]);

        bool complete = r == 0 && inheritance->next == timeline->n_versions;
        bool independent = complete && inheritance->whole && !inheritance->incomplete;
        if (complete) {
                copy_gaps(inheritance);
                count_unmatched(inheritance);
        }
        if (independent)
                writer_add(&capture->journal.writer, SIDECAR_INHERITED, 0, NULL, 0);
        else if (complete && inheritance->whole)
                journal_suspect_loss(&capture->journal);

        int committed = capture_commit(capture);
        if (r < 0 || committed < 0)
                return r < 0 ? r : committed;
        if (independent)
                quota_keep_parent(&capture->journal.quota, NULL);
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

        capture->lineage.inherited = inheritance->whole || r < 0;
        capture->lineage.large = true;
        capture->code.partial = !inheritance->whole || r < 0;
        capture->code.missed = false;
        inherit_cancel(capture);
        wake_next(capture->captures, capture->identity.uid);
        return 0;
}
