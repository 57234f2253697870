/* SPDX-License-Identifier: MIT */
#include <limits.h>

#include "base/buffer.h"
#include "perfdata/injection.h"
#include "store/statedir.h"

/* How far two readings of the wall clock may differ, and how long perf takes to finish its file. */
#define WALL_SLACK (2 * NS_PER_S)
#define FINISHING_TIME (20 * NS_PER_S)

enum belonging {
        BELONGS,
        BELONGS_PROBABLY,
        FOREIGN,
};

/* A history on its way to becoming a source. */
struct candidate {
        struct task *task;
        const struct marker *marker; /* by which the recording names it, or NULL */
        bool forced;
        struct history *history;
        struct relation relation;
        uint64_t begin, end;
};

static void candidate_deinit(struct candidate *candidate)
{
        history_free(candidate->history);
        relation_deinit(&candidate->relation);
}

static void source_free(struct source *source)
{
        objects_deinit(&source->objects);
        rangemap_deinit(&source->placed);
        free(source->placements);
        index_deinit(&source->index);
        history_free(source->history);
        free(source);
}

void sources_deinit(struct injection *injection)
{
        for (size_t i = 0; i < injection->n_sources; i++)
                source_free(injection->sources[i]);
        free(injection->sources);
}

/* By how much the wall clock at that time was later than the capture would have it. */
static int64_t wall_lead(const struct candidate *candidate, uint64_t time, uint64_t wall)
{
        const struct history *history = candidate->history;
        const struct anchor *anchor = &history->clocks.anchors[history->clocks.n_anchors - 1];
        uint64_t then = relation_convert(&candidate->relation,
                                         anchor_get(anchor, history->identity.timeline));
        int64_t lead = (int64_t)(wall - anchor_get(anchor, CLOCK_KIND_REALTIME) - (time - then));
        /* NTP steers the wall clock, but not all others. */
        int64_t drift = (int64_t)(distance_u64(time, then) / 2000);

        return lead > drift ? lead - drift : lead < -drift ? lead + drift : 0;
}

/* Recordings have no boot id, but each boot has its own offset from uptime to the wall clock. */
static enum belonging judge(const struct injection *injection, const struct candidate *candidate)
{
        const struct recording_facts *facts = recording_facts(injection->recording);
        const struct history *history = candidate->history;

        if (candidate->marker || candidate->forced)
                return BELONGS;
        if (facts->host[0] && history->host && strcmp(facts->host, history->host) != 0)
                return FOREIGN;

        if (facts->reference_realtime != 0) {
                int64_t lead =
                        wall_lead(candidate, facts->reference_time, facts->reference_realtime);

                return lead > -(int64_t)WALL_SLACK && lead < (int64_t)WALL_SLACK ? BELONGS
                                                                                 : FOREIGN;
        }

        int64_t lead = wall_lead(candidate, injection->last, facts->modified);
        if (lead < -(int64_t)WALL_SLACK)
                return FOREIGN;
        if (lead < (int64_t)FINISHING_TIME)
                return BELONGS;
        /* The file was copied since, or perf ran on long after its last event. */
        return identity_is_of_this_boot(&history->identity) ? BELONGS_PROBABLY : FOREIGN;
}

static bool overlaps_recording(const struct injection *injection, const struct candidate *candidate)
{
        const struct history *history = candidate->history;
        uint64_t end = candidate->end;

        /* With no end on record, the pid may be another's by the time of the recording. */
        if (history->end_reason == END_UNSEEN && history->end == TIME_NEVER && !candidate->marker)
                end = relation_convert(&candidate->relation, history_latest(history));
        return candidate->forced || candidate->marker ||
               (candidate->begin <= injection->last + LATENESS_MAX && end >= injection->first);
}

static int index_versions(struct source *source, const struct relation *relation)
{
        const struct timeline *timeline = &source->history->timeline;
        struct index *index = &source->index;

        index->slots = calloc(timeline->n_versions + 1, sizeof(struct slot));
        if (!index->slots)
                return -ENOMEM;

        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];
                struct slot slot = {
                        .begin = relation_convert(relation, version->begin),
                        .end = relation_convert(relation, version->end),
                        .address = version->address,
                        .size = version->size,
                        .version = (uint32_t)i,
                };

                if (slot.begin < slot.end && slot.address < slot.address + slot.size)
                        index->slots[index->n_slots++] = slot;
        }
        return index_build(index);
}

static int note_doubts(struct injection *injection, const struct history *history)
{
        uint64_t lost = losses_total(&history->losses);
        int r = 0;

        if (lost > 0)
                r = injection_note(
                        injection,
                        "%s lost %ju records, so code may lack its name or keep an old one",
                        history->path, (uintmax_t)lost);
        else if (history->losses.unknown)
                r = injection_note(injection, "%s may be incomplete", history->path);
        if (r == 0 && history->parent_missing)
                r = injection_note(injection, "%s inherited code from %s, which cannot be read",
                                   history->path, history->parent);
        return r;
}

static int add_source(struct injection *injection, struct candidate *candidate)
{
        struct task *task = candidate->task;
        struct source *source;

        if (array_grow(&injection->sources, injection->n_sources, sizeof(void *)) < 0 ||
            !(source = calloc(1, sizeof(*source))))
                return -ENOMEM;
        injection->sources[injection->n_sources++] = source;
        source->history = STEAL(candidate->history);
        source->clock_error = candidate->relation.error;

        struct image image =
                candidate->marker ? task_image_around(task, candidate->marker->time, 0)
                                  : task_image_around(task, candidate->begin, source->clock_error);
        image.source = source;
        image.until = min_u64(image.until, candidate->end);

        return index_versions(source, &candidate->relation)
                       ?: ARRAY_APPEND(task->images, task->n_images, image)
                       ?: note_doubts(injection, source->history);
}

static bool is_known(const struct task *task, const struct history *history)
{
        for (size_t i = 0; i < task->n_images; i++)
                if (strcmp(task->images[i].source->history->path, history->path) == 0)
                        return true;
        return false;
}

static int note_if_later(struct injection *injection, const struct candidate *candidate)
{
        if (candidate->begin <= injection->last || !candidate->history->running)
                return 0;
        return injection_note(injection,
                              "the capture of pid %u began only after the recording; record again",
                              candidate->task->counts.pid);
}

static int consider(struct injection *injection, struct candidate *candidate)
{
        const struct history *history = candidate->history;
        struct fault reason;

        /* An import may be from any machine and any day, so its pid proves nothing. */
        if (is_known(candidate->task, history) ||
            (history->imported && !candidate->forced && !candidate->marker))
                return 0;

        int r = relation_init(&candidate->relation, history, recording_facts(injection->recording),
                              injection->first, injection->last, &injection->present, &reason);
        if (r == -EDOM) {
                injection->clock_refused |= candidate->marker || candidate->forced ||
                                            identity_is_of_this_boot(&history->identity);
                return injection_note(injection, "%s is left out: %s", history->path, reason.text);
        }
        if (r < 0)
                return r;

        candidate->begin = relation_convert(&candidate->relation, history->identity.begin);
        candidate->end = relation_convert(&candidate->relation, history->end);
        if (!overlaps_recording(injection, candidate))
                return note_if_later(injection, candidate);

        /* A forked child inherits the mapping of its parent's dump, but not its later code. */
        uint32_t writer = history->identity.pid;
        if (candidate->marker && !history->identity.id[0] &&
            writer != candidate->task->counts.pid) {
                if (task_find(injection, writer))
                        return 0;
                r = injection_note(injection,
                                   "%s is used for pid %u, though pid %u wrote it: that is right "
                                   "in a container, but not for a forked child",
                                   history->path, candidate->task->counts.pid, writer);
        }

        enum belonging belonging = judge(injection, candidate);
        if (belonging == FOREIGN)
                return injection_note(injection,
                                      "%s is left out, as it seems to be from another host or boot "
                                      "than the recording; --capture would use it regardless",
                                      history->path);
        if (belonging == BELONGS_PROBABLY)
                r = injection_note(
                        injection,
                        "%s is matched by its pid and time alone: its names are wrong if "
                        "the recording is from an earlier boot",
                        history->path);
        return r < 0 ? r : add_source(injection, candidate);
}

static int open_and_consider(struct injection *injection, struct task *task, const char *path,
                             const struct marker *marker)
{
        CLEANUP(candidate_deinit) struct candidate candidate = { .task = task, .marker = marker };

        int r = history_open(path, &candidate.history);
        if (r == -ENOMEM)
                return r;
        /* The user may have named its new place. */
        if (r == -ENOENT && injection->options->n_captures > 0 && task->n_images > 0)
                return 0;
        if (r < 0)
                return injection_note(
                        injection,
                        "%s, of pid %u, is left out: %s; if it has moved, name it with --capture",
                        path, task->counts.pid, history_strerror(r));
        return consider(injection, &candidate);
}

static int add_forced(struct injection *injection, const char *path)
{
        CLEANUP(candidate_deinit) struct candidate candidate = { .forced = true };

        int r = history_open(path, &candidate.history);
        if (r < 0)
                return fault_set(injection->fault, r, "%s: %s", path, history_strerror(r));

        if (candidate.history->imported == IMPORT_PERF_MAP)
                return fault_set(
                        injection->fault, -ENODATA,
                        "%s was made from a perf map, and has no code or times; perf reads "
                        "/tmp/perf-PID.map itself, which 'export --format perf-map' writes",
                        path);

        const struct identity *identity = &candidate.history->identity;
        candidate.task =
                task_find(injection, identity->pid) ?: task_find(injection, identity->inner_pid);
        if (!candidate.task)
                return fault_set(injection->fault, -ESRCH,
                                 "%s is of pid %u, which is not in the recording", path,
                                 identity->pid);
        return consider(injection, &candidate);
}

/* A capture's marker has its id in the path, by which it is found even if it has been moved. */
static int add_marked(struct injection *injection, struct task *task, const struct marker *marker)
{
        CLEANUP(freep) char *found = NULL;
        char directory[PATH_MAX];

        snprintf(directory, sizeof(directory), "%.*s",
                 (int)(strrchr(marker->path, '/') - marker->path), marker->path);
        for (size_t i = 0; i < injection->options->n_state_dirs && !found; i++)
                statedir_find(injection->options->state_dirs[i], basename(directory), &found);
        return open_and_consider(injection, task, found ?: marker->path, marker);
}

static bool has_source_at(const struct task *task, const char *id)
{
        for (size_t i = 0; i < task->n_images; i++)
                if (strcmp(task->images[i].source->history->identity.id, id) == 0)
                        return true;
        for (size_t i = 0; i < task->n_markers; i++)
                if (strstr(task->markers[i].path, id))
                        return true;
        return false;
}

static int visit_capture(const char *path, const char *id, void *userdata)
{
        struct task *task = task_find(userdata, statedir_id_pid(id));

        return task && !has_source_at(task, id) ? open_and_consider(userdata, task, path, NULL) : 0;
}

int sources_find(struct injection *injection)
{
        const struct inject_options *options = injection->options;
        int r = 0;

        for (size_t i = 0; r == 0 && i < options->n_captures; i++)
                r = add_forced(injection, options->captures[i]);
        for (size_t i = 0; i < injection->n_tasks; i++)
                for (size_t j = 0; r == 0 && j < injection->tasks[i]->n_markers; j++)
                        r = add_marked(injection, injection->tasks[i],
                                       &injection->tasks[i]->markers[j]);
        for (size_t i = 0; r == 0 && i < options->n_state_dirs; i++) {
                r = statedir_walk(options->state_dirs[i], visit_capture, injection);
                if (r == -EACCES)
                        r = injection_note(injection, "cannot search %s: %s",
                                           options->state_dirs[i], strerror(-r));
        }
        return r ?: lives_inherit(injection);
}
