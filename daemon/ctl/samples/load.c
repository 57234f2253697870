/* SPDX-License-Identifier: MIT */
#include "ctl/samples/load.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "ctl/cli/progress.h"
#include "ctl/query/captures.h"
#include "ctl/samples/choose.h"
#include "ctl/samples/stack.h"
#include "ctl/samples/threads.h"

/* For the processes, and for the samples. */
#define N_PASSES 2

/* A sample whose frames in user mode come in a later record. */
struct deferred {
        uint64_t cookie;
        size_t sample;
};

struct loader {
        struct profile *profile;
        const struct profile_filter *filter;
        const struct attribute *event;

        struct error error;
        struct recording *recording;
        struct locator locator;
        struct stack_reader reader;
        struct threads threads;

        struct deferred *deferred;
        size_t n_deferred;
        struct rangemap rests; /* by cookie, with stacks as values */
};

static void loader_deinit(struct loader *loader)
{
        progress_end();
        rangemap_deinit(&loader->rests);
        free(loader->deferred);
        threads_deinit(&loader->threads);
        buffer_deinit(&loader->reader.locations);
        free(loader->reader.chain);
        locator_deinit(&loader->locator);
        recording_freep(&loader->recording);
}

static bool is_among(uint32_t id, const uint32_t *ids, size_t count)
{
        for (size_t i = 0; i < count; i++)
                if (ids[i] == id)
                        return true;
        return count == 0;
}

static bool passes(const struct loader *loader, const struct event *sample)
{
        const struct profile_filter *filter = loader->filter;
        uint64_t elapsed = sample->time - loader->profile->first;

        if (!is_among(sample->pid, filter->pids, filter->n_pids) ||
            !is_among(sample->tid, filter->tids, filter->n_tids))
                return false;
        return !sample->attr ||
               (is_same_event(attribute_of(sample->attr), loader->event) &&
                elapsed >= filter->from && (filter->until == 0 || elapsed < filter->until));
}

static void add_sample(struct loader *loader, const struct process *process,
                       const struct event *event)
{
        struct profile *profile = loader->profile;
        uint32_t stack = stack_read(&loader->reader, process, event);
        uint64_t cookie = event->sample.cookie, period = max_u64(event->sample.period, 1);

        if (!event->attr) {
                xrangemap_assign(&loader->rests,
                                 (struct range){ cookie, sum_u64(cookie, 1), .value = stack });
                return;
        }
        if (cookie != 0)
                XAPPEND(loader->deferred, loader->n_deferred,
                        (struct deferred){ cookie, profile->n_samples });
        XAPPEND(profile->samples, profile->n_samples,
                (struct profile_sample){ event->time, period, stack,
                                         threads_add(&loader->threads, event) });
        profile->total_period += period;
}

static int read_samples(struct loader *loader)
{
        struct profile *profile = loader->profile;
        struct event event;
        int r;

        for (recording_rewind(loader->recording);
             (r = recording_next(loader->recording, &event)) > 0;) {
                threads_note(&loader->threads, profile, &event);
                if (event.kind != EVENT_SAMPLE || !passes(loader, &event))
                        continue;

                const struct process *process =
                        processes_find(&loader->locator.symbolizer.processes, event.pid);
                if (process)
                        add_sample(loader, process, &event);
        }
        for (size_t i = 0; i < loader->n_deferred; i++) {
                const struct range *rest = rangemap_at(&loader->rests, loader->deferred[i].cookie);
                uint32_t *stack = &profile->samples[loader->deferred[i].sample].stack;

                if (rest)
                        *stack = stack_join(&loader->reader, *stack, (uint32_t)rest->value);
        }
        threads_finish(&loader->threads, profile);
        return r;
}

static void describe_event(struct loader *loader)
{
        const struct header *header = &loader->recording->header;
        const struct perf_event_attr *attr = &loader->event->attr;
        struct profile *profile = loader->profile;

        profile->event = describe_text(profile, bytes_of_string(event_name(loader->event)));
        profile->counts_time =
                attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
                                                     attr->config == PERF_COUNT_SW_TASK_CLOCK);
        profile->first = UINT64_MAX;
        for (size_t i = 0; i < header->n_attributes; i++) {
                if (!is_same_event(&header->attributes[i], loader->event))
                        continue;
                profile->first = min_u64(profile->first, header->attributes[i].first);
                profile->last = max_u64(profile->last, header->attributes[i].last);
        }
}

static void prepare_unwinding(struct loader *loader)
{
        if (!attr_copies_stacks(&loader->event->attr))
                return;
        if (unwind_check(&loader->recording->header) < 0)
                log_warning("stacks have no frames in user mode: %s", loader->error.message);
        else
                loader->reader.chain = xcalloc(1, sizeof(*loader->reader.chain));
}

/* The symbolizer has kept a history's stubs apart, where all other readers go by time. */
static void merge_versions(struct timeline *timeline, const uint32_t *ranks)
{
        struct version *merged = xcalloc(timeline->n_versions, sizeof(*merged));

        for (size_t i = 0; i < timeline->n_versions; i++)
                merged[ranks[i]] = timeline->versions[i];
        free(timeline->versions);
        timeline->versions = merged;
}

static bool is_wanted(const struct loader *loader, const struct source *source)
{
        const struct profile_filter *filter = loader->filter;
        bool has_samples = filter->n_tids == 0;

        for (size_t i = 0; !has_samples && i < loader->profile->n_threads; i++)
                has_samples = loader->profile->threads[i].pid == source->pid;
        return !source->original && has_samples &&
               is_among(source->pid, filter->pids, filter->n_pids);
}

/* A child's samples may lie in its parent's code, so that is kept whatever the filter. */
static void take_sources(struct loader *loader)
{
        struct profile *profile = loader->profile;
        struct profile_code *codes = (struct profile_code *)profile->codes.keys.data;
        struct sources *sources = profile->owned = xcalloc(1, sizeof(*sources));

        *sources = loader->locator.symbolizer.sources;
        loader->locator.symbolizer.sources = (struct sources){ 0 };

        CLEANUP(freep) struct {
                bool used;
                uint32_t number, *ranks;
        } *plans = xcalloc(sources->n_all, sizeof(*plans));
        for (size_t i = 0; i < profile->codes.count; i++)
                plans[codes[i].source].used = true;

        for (size_t i = 0; i < sources->n_all; i++) {
                const struct source *it = sources->all[i];

                if (!plans[i].used && !is_wanted(loader, it))
                        continue;
                plans[i].number = (uint32_t)profile->n_sources;
                XAPPEND(profile->sources, profile->n_sources,
                        (struct profile_source){ it->history, it->pid });
                if (it->observed.n_versions > 0) {
                        plans[i].ranks = source_rank_versions(it);
                        merge_versions(&it->history->timeline, plans[i].ranks);
                }
        }
        for (struct profile_code *it = codes; it < codes + profile->codes.count; it++) {
                const uint32_t *ranks = plans[it->source].ranks;

                *it = (struct profile_code){ plans[it->source].number,
                                             ranks ? ranks[it->version] : it->version };
        }
        for (size_t i = 0; i < sources->n_all; i++)
                free(plans[i].ranks);
}

static uint64_t find_date(const struct profile *profile, const struct recording_info *info)
{
        if (info->reference_realtime != 0)
                return info->reference_realtime + (profile->first - info->reference_time);
        for (size_t i = 0; i < profile->n_sources; i++) {
                const struct history *it = profile->sources[i].history;

                if (clock_map_relates(&it->meta.clocks, it->identity.timeline, CLOCK_KIND_REALTIME))
                        return clock_map_convert(&it->meta.clocks, profile->first,
                                                 it->identity.timeline, CLOCK_KIND_REALTIME);
        }
        return 0;
}

/* Nearly every stack has a frame of some stripped launcher, which is no reason for a warning. */
static void warn_of_nameless_code(const struct profile *profile, struct natives *natives)
{
        CLEANUP(freep) uint64_t *self = xcalloc(profile->functions.count, sizeof(*self));
        CLEANUP(freep) uint64_t *counts = profile_count_stacks(profile);

        for (uint32_t i = 0; i < profile->stacks.count; i++)
                if (counts[i] > 0)
                        self[profile_leaf(profile, i)] += counts[i];
        for (uint32_t i = 0; i < profile->functions.count; i++) {
                const struct profile_function *it = profile_function(profile, i);
                const char *path = profile_string(profile, it->module);
                const char *obstacle =
                        it->kind == FRAME_UNKNOWN && 100 * self[i] >= profile->n_samples
                                ? natives_obstacle(natives, path)
                                : NULL;

                if (obstacle)
                        log_warning("%s %s", path, obstacle);
                if (100 * self[i] >= profile->n_samples &&
                    strcmp(profile_string(profile, it->name), UNKNOWN_JIT) == 0)
                        log_warning("%" PRIu64
                                    " samples are in JIT code that has no name; 'jitdumpctl "
                                    "record' captures the code of stock runtimes, and 'jitdumpctl "
                                    "doctor PID' checks a running process",
                                    self[i]);
        }
}

static void log_notes(const struct loader *loader)
{
        const struct sources *sources = &loader->locator.symbolizer.sources;
        struct natives *natives = loader->locator.natives;

        for (size_t i = 0; i < sources->n_notes; i++)
                log_warning("%s", sources->notes[i]);
        if (loader->filter->ignores_natives)
                return;
        if (natives_kernel_obstacle(natives))
                log_warning("%s", natives_kernel_obstacle(natives));
        if (loader->profile->n_samples > 0)
                warn_of_nameless_code(loader->profile, natives);
}

static int open_recording(struct loader *loader, const char *path)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };

        int r = captures_init(&captures);
        if (r < 0)
                return r;

        struct source_paths paths = { captures.state_dirs, .n_state_dirs = captures.n_state_dirs };
        r = recording_open(path, getenv("TMPDIR") ?: "/var/tmp", &loader->error,
                           &loader->recording);
        if (r == 0) {
                loader->recording->progress = progress_show;
                loader->recording->n_passes = N_PASSES;
                progress_begin("reading");
                r = locator_init(&loader->locator, loader->profile, loader->recording, &paths);
                progress_end();
        }
        return r < 0 ? log_errno(r, "%s", loader->error.message) : 0;
}

int profile_load(struct profile *profile, const char *path, const struct profile_filter *filter)
{
        CLEANUP(loader_deinit) struct loader loader = { profile, .filter = filter };

        *profile = (struct profile){ 0 };
        intern_string(&profile->strings, "");
        profile->path = describe_text(profile, bytes_of_string(path));
        loader.reader.locator = &loader.locator;

        int r = open_recording(&loader, path)
                        ?: choose_event(&loader.recording->header, filter->event, &loader.event);
        if (r != 0)
                return r;
        describe_event(&loader);
        prepare_unwinding(&loader);

        progress_begin("reading");
        r = read_samples(&loader);
        progress_end();
        if (r < 0)
                return log_errno(r, "%s", loader.error.message);
        log_notes(&loader);
        if (profile->n_samples == 0)
                return log_errno(
                        -ENOENT,
                        "no sample of %s is of that process, thread and time; its samples "
                        "span %.3f s, and 'jitdumpctl report' without a filter lists their "
                        "threads",
                        path, (double)(profile->last - profile->first) / NS_PER_S);
        take_sources(&loader);
        profile->date = find_date(profile, &loader.recording->header.info);
        return 0;
}
