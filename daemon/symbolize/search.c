/* SPDX-License-Identifier: MIT */
#include "symbolize/search.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/bisect.h"
#include "base/io.h"
#include "base/proc.h"
#include "base/text.h"
#include "store/instants.h"
#include "store/statedir.h"
#include "symbolize/timebase.h"

/* How far two readings of the wall clock may differ, and how long perf takes to finish its file. */
#define WALL_SLACK (2 * NS_PER_S)
#define FINISHING_TIME (20 * NS_PER_S)

enum belonging {
        BELONGS,
        BELONGS_PROBABLY,
        FOREIGN,
};

struct search {
        struct sources *sources;
        const struct source_paths *paths;
        const struct processes *processes;
        const struct recording_info *info;
        struct error *error;
        bool clock_refused; /* a source is out for no other reason */
};

/* A history on its way to becoming a source. */
struct candidate {
        struct process *process;
        const struct marker *marker; /* by which the recording names it, or NULL */
        bool forced;
        struct history *history;
        struct timebase timebase;
        uint64_t begin, end;
};

static void candidate_deinit(struct candidate *candidate)
{
        history_free(candidate->history);
        timebase_deinit(&candidate->timebase);
}

/* By how much the wall clock at that time was later than the capture would have it. */
static int64_t wall_lead(const struct candidate *candidate, uint64_t time, uint64_t wall)
{
        const struct history *history = candidate->history;
        const struct anchor *anchor =
                &history->meta.clocks.anchors[history->meta.clocks.n_anchors - 1];
        uint64_t then = timebase_convert(&candidate->timebase,
                                         anchor_get(anchor, history->identity.timeline));
        int64_t lead = (int64_t)(wall - anchor_get(anchor, CLOCK_KIND_REALTIME) - (time - then));
        /* NTP steers the wall clock, but not all others. */
        int64_t drift = (int64_t)(distance_u64(time, then) / 2000);

        return lead > drift ? lead - drift : lead < -drift ? lead + drift : 0;
}

/* Recordings have no boot id, but each boot has its own offset from uptime to the wall clock. */
static enum belonging judge(const struct search *search, const struct candidate *candidate)
{
        const struct recording_info *info = search->info;
        const struct history *history = candidate->history;

        if (candidate->marker || candidate->forced)
                return BELONGS;
        if (info->host[0] && history->provenance.host &&
            strcmp(info->host, history->provenance.host) != 0)
                return FOREIGN;

        if (info->reference_realtime != 0) {
                int64_t lead = wall_lead(candidate, info->reference_time, info->reference_realtime);

                return lead > -(int64_t)WALL_SLACK && lead < (int64_t)WALL_SLACK ? BELONGS
                                                                                 : FOREIGN;
        }

        int64_t lead = wall_lead(candidate, search->processes->last, info->modified);
        if (lead < -(int64_t)WALL_SLACK)
                return FOREIGN;
        if (lead < (int64_t)FINISHING_TIME)
                return BELONGS;
        /* The file was copied since, or perf ran on long after its last event. */
        return identity_is_of_this_boot(&history->identity) ? BELONGS_PROBABLY : FOREIGN;
}

static bool overlaps_recording(const struct search *search, const struct candidate *candidate)
{
        const struct history *history = candidate->history;
        uint64_t end = candidate->end;

        /* With no end on record, the pid may be another's by the time of the recording. */
        if (history->meta.end_reason == END_UNSEEN && history->meta.end == TIME_NEVER &&
            !candidate->marker)
                end = timebase_convert(&candidate->timebase, history_latest(history));
        return candidate->forced || candidate->marker ||
               (candidate->begin <= search->processes->last + LATENESS_MAX &&
                end >= search->processes->first);
}

static void note_doubts(struct search *search, const struct history *history)
{
        uint64_t lost = losses_total(&history->meta.losses);

        if (lost > 0)
                sources_note(search->sources,
                             "%s lost %ju records, so some of its code may be unknown",
                             history->path, (uintmax_t)lost);
        else if (history->meta.losses.unknown)
                sources_note(search->sources, "%s may be incomplete", history->path);
        if (history->parent_missing)
                sources_note(search->sources, "%s inherited code from %s, which cannot be read",
                             history->path, history->meta.parent);
}

static void note_rolled(struct search *search, const struct source *source, uint64_t begin)
{
        uint64_t first = search->processes->first;

        if (source->since > max_u64(first, begin))
                sources_note(
                        search->sources,
                        "%s had to drop its old history to stay within the limits on disk use, so "
                        "it no longer knows the code of the first %.3f s of the recording",
                        source->history->path,
                        (double)(min_u64(source->since, search->processes->last) - first) /
                                NS_PER_S);
}

static void add_source(struct search *search, struct candidate *candidate)
{
        struct process *process = candidate->process;

        timebase_apply(&candidate->timebase, candidate->history);
        struct source *source =
                sources_append(search->sources, STEAL(candidate->history), process->pid);
        source->clock_error = candidate->timebase.error;

        struct image image = candidate->marker
                                     ? process_life(process, candidate->marker->time, 0)
                                     : process_life(process, candidate->begin, source->clock_error);
        image.source = source;
        image.until = min_u64(image.until, candidate->end);

        source_index(source);
        XAPPEND(process->images, process->n_images, image);
        note_doubts(search, source->history);
        note_rolled(search, source, candidate->begin);
}

static bool is_known(const struct process *process, const struct history *history)
{
        for (size_t i = 0; i < process->n_images; i++)
                if (strcmp(process->images[i].source->history->path, history->path) == 0)
                        return true;
        return false;
}

/* The latest time on the history's timeline that is not after `time` in the recording. */
static uint64_t convert_back(const struct candidate *candidate, uint64_t time)
{
        uint64_t n = BISECT(it, candidate->history->meta.since,
                            timebase_convert(&candidate->timebase, it) <= time);

        return excess_u64(n, 1);
}

/* It was opened for the present alone, and is read again from where the recording begins. */
static int reach_back(struct search *search, struct candidate *candidate, struct error *reason)
{
        const struct processes *processes = search->processes;
        uint64_t since = TIME_NEVER;

        for (;;) {
                const struct history *history = candidate->history;
                struct history *earlier;

                int r = timebase_init(&candidate->timebase, history, search->info, processes->first,
                                      processes->last, reason);
                uint64_t first = excess_u64(processes->first, candidate->timebase.error);
                if (r < 0 || !history_is_partial(history) || since == 0 ||
                    timebase_convert(&candidate->timebase, history->meta.since) <= first)
                        return r;

                since = min_u64(convert_back(candidate, first), since - 1);
                r = history_open_part(history->path, HISTORY_SINCE(since), &earlier);
                if (r < 0)
                        return error_set(reason, r, "%s", history_strerror(r));
                candidate_deinit(candidate);
                candidate->history = earlier;
        }
}

static void consider(struct search *search, struct candidate *candidate)
{
        const struct history *history = candidate->history;
        struct error reason;

        /* An import may be from any machine and any day, so its pid proves nothing. */
        if (is_known(candidate->process, history) ||
            (history->provenance.imported && !candidate->forced && !candidate->marker))
                return;

        int r = reach_back(search, candidate, &reason);
        history = candidate->history;
        if (r < 0) {
                search->clock_refused |=
                        r == -EDOM && (candidate->marker || candidate->forced ||
                                       identity_is_of_this_boot(&history->identity));
                sources_note(search->sources, "%s is left out: %s", history->path, reason.message);
                return;
        }

        candidate->begin = timebase_convert(&candidate->timebase, history->identity.begin);
        candidate->end = timebase_convert(&candidate->timebase, history->meta.end);
        if (!overlaps_recording(search, candidate)) {
                if (search->processes->last > 0 && candidate->begin > search->processes->last &&
                    history->running)
                        sources_note(search->sources,
                                     "the capture of pid %u began only after the recording; record "
                                     "again",
                                     candidate->process->pid);
                return;
        }

        /* A forked child inherits the mapping of its parent's dump, but not its later code. */
        uint32_t writer = history->identity.pid;
        if (candidate->marker && !history->identity.id[0] && writer != candidate->process->pid) {
                if (processes_find(search->processes, writer))
                        return;
                sources_note(search->sources,
                             "%s is used for pid %u, though pid %u wrote it: that is right "
                             "in a container, but not for a forked child",
                             history->path, candidate->process->pid, writer);
        }

        enum belonging belonging = judge(search, candidate);
        if (belonging == FOREIGN) {
                sources_note(search->sources,
                             "%s is left out, as it seems to be from another host or boot "
                             "than the recording; 'inject --capture' would use it regardless",
                             history->path);
                return;
        }
        if (belonging == BELONGS_PROBABLY)
                sources_note(search->sources,
                             "%s is matched by its pid and time alone: its names are wrong if "
                             "the recording is from an earlier boot",
                             history->path);
        add_source(search, candidate);
}

static void open_and_consider(struct search *search, struct process *process, const char *path,
                              const struct marker *marker)
{
        CLEANUP(candidate_deinit)
        struct candidate candidate = { .process = process, .marker = marker };

        int r = history_open_part(path, HISTORY_PRESENT, &candidate.history);
        exit_unless_allocated(r != -ENOMEM);
        /* The user may have named its new place. */
        if (r == -ENOENT && search->paths->n_captures > 0 && process->n_images > 0)
                return;
        if (r < 0)
                sources_note(search->sources,
                             "%s, of pid %u, is left out: %s; if it has moved, name it with "
                             "--capture to 'jitdumpctl inject'",
                             path, process->pid, history_strerror(r));
        else
                consider(search, &candidate);
}

static int add_forced(struct search *search, const char *path)
{
        CLEANUP(candidate_deinit) struct candidate candidate = { .forced = true };

        int r = history_open_part(path, HISTORY_PRESENT, &candidate.history);
        if (r < 0)
                return error_set(search->error, r, "%s: %s", path, history_strerror(r));

        if (candidate.history->provenance.imported == IMPORT_PERF_MAP)
                return error_set(
                        search->error, -ENODATA,
                        "%s was made from a perf map, and has no code or times; perf reads "
                        "/tmp/perf-PID.map itself, which 'export --format perf-map' writes",
                        path);

        const struct identity *identity = &candidate.history->identity;
        candidate.process = processes_find(search->processes, identity->pid)
                                    ?: processes_find(search->processes, identity->inner_pid);
        if (!candidate.process)
                return error_set(search->error, -ESRCH,
                                 "%s is of pid %u, which is not in the recording", path,
                                 identity->pid);
        consider(search, &candidate);
        return 0;
}

/* In a container, a path means another file than it does here. Returns a new string, or NULL. */
static char *find_in_own_mounts(const struct process *process, const char *path)
{
        CLEANUP(freep) char *inside = allocated(text_format("/proc/%u/root%s", process->pid, path));
        struct stat theirs, ours;

        if (!proc_may_have_own_mounts((pid_t)process->pid) || stat(inside, &theirs) < 0 ||
            (stat(path, &ours) == 0 && io_is_same_file(&ours, &theirs)))
                return NULL;
        return STEAL(inside);
}

/* A capture's marker has its id in the path, by which it is found even if it has been moved. */
static void add_marked(struct search *search, struct process *process, const struct marker *marker)
{
        CLEANUP(freep) char *found = NULL;
        char directory[PATH_MAX];

        snprintf(directory, sizeof(directory), "%.*s",
                 (int)(strrchr(marker->path, '/') - marker->path), marker->path);
        for (size_t i = 0; i < search->paths->n_state_dirs && !found; i++)
                statedir_find(search->paths->state_dirs[i], basename(directory), &found);
        if (!found)
                found = find_in_own_mounts(process, marker->path);
        open_and_consider(search, process, found ?: marker->path, marker);
}

static bool has_source_at(const struct process *process, const char *id)
{
        for (size_t i = 0; i < process->n_images; i++)
                if (strcmp(process->images[i].source->history->identity.id, id) == 0)
                        return true;
        for (size_t i = 0; i < process->n_markers; i++)
                if (strstr(process->markers[i].path, id))
                        return true;
        return false;
}

static int visit_capture(const char *path, const char *id, void *userdata)
{
        struct search *search = userdata;
        struct process *process = processes_find(search->processes, statedir_id_pid(id));

        if (process && !has_source_at(process, id))
                open_and_consider(search, process, path, NULL);
        return 0;
}

int sources_find(struct sources *sources, const struct source_paths *paths,
                 const struct processes *processes, const struct recording_info *info,
                 struct error *error)
{
        struct search search = { sources, paths, processes, info, .error = error };
        int r = 0;

        if (info->unfinished)
                sources_note(
                        sources,
                        "perf did not finish the recording, so its last samples may be missing");
        for (size_t i = 0; r == 0 && i < paths->n_captures; i++)
                r = add_forced(&search, paths->captures[i]);
        for (struct process *process = NULL; (process = processes_next(processes, process));)
                for (size_t i = 0; r == 0 && i < process->n_markers; i++)
                        add_marked(&search, process, &process->markers[i]);
        for (size_t i = 0; r == 0 && i < paths->n_state_dirs; i++) {
                r = statedir_walk(paths->state_dirs[i], visit_capture, &search);
                if (r == -EACCES) {
                        sources_note(sources, "cannot search %s: %s", paths->state_dirs[i],
                                     strerror(-r));
                        r = 0;
                }
        }

        /* To go on without any name would look like a success. */
        if (r == 0 && search.clock_refused && sources->n_all == 0)
                return error_set(error, -EDOM, "%s", sources->notes[sources->n_notes - 1]);
        return r;
}
