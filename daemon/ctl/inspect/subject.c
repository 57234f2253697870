/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/subject.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/query/captures.h"
#include "ctl/samples/load.h"
#include "disasm/listing.h"
#include "perfdata/input.h"

#define OTHERS_NAMED 5

/* The source of a stack's innermost JIT code, or PROFILE_NONE. */
static uint32_t find_source(const struct profile *profile, uint32_t stack)
{
        struct numbers locations = profile_stack(profile, stack);

        for (size_t i = 0; i < locations.count; i++) {
                uint32_t code = profile_location(profile, locations.at[i])->code;

                if (code != PROFILE_NONE)
                        return profile_code(profile, code)->source;
        }
        return PROFILE_NONE;
}

struct candidate {
        uint32_t pid, name;
        uint64_t samples;
        bool has_code;
};

static int compare_candidates(const void *left, const void *right)
{
        const struct candidate *a = left, *b = right;

        return b->has_code - a->has_code ?: compare_u64(b->samples, a->samples) ?: compare_u64(a->pid, b->pid);
}

static void note_others(const struct profile *profile, const struct candidate *all, size_t count)
{
        log_info("%s has %zu processes with JIT code; taking %" PRIu32 " (%s), which has the most "
                 "samples, %" PRIu64 ". --pid chooses another:",
                 profile_string(profile, profile->path), count, all->pid,
                 profile_string(profile, all->name), all->samples);
        for (size_t i = 1; i < count && i <= OTHERS_NAMED; i++)
                log_info("  %" PRIu32 " (%s), with %" PRIu64, all[i].pid,
                         profile_string(profile, all[i].name), all[i].samples);
}

/* Of those that have JIT code, if there are any. */
static uint32_t choose_process(const struct profile *profile)
{
        CLEANUP(freep) struct candidate *all = xcalloc(profile->n_threads, sizeof(*all));
        CLEANUP(freep) struct candidate **of_thread = xcalloc(profile->n_threads, sizeof(void *));
        CLEANUP(intern_deinit) struct intern pids = { 0 };
        size_t n_with_code = 0;

        for (size_t i = 0; i < profile->n_threads; i++) {
                const struct profile_thread *it = &profile->threads[i];

                of_thread[i] = &all[INTERN(&pids, it->pid)];
                *of_thread[i] = (struct candidate){ it->pid, .name = it->process_name };
        }

        size_t count = pids.count;
        for (size_t i = 0; i < profile->n_sources; i++) {
                uint32_t number = INTERN(&pids, profile->sources[i].pid);

                if (number < count)
                        all[number].has_code = true;
        }
        for (size_t i = 0; i < profile->n_samples; i++) {
                struct candidate *it = of_thread[profile->samples[i].thread];

                it->samples++;
                it->has_code = it->has_code ||
                               find_source(profile, profile->samples[i].stack) != PROFILE_NONE;
        }

        qsort(all, count, sizeof(*all), compare_candidates);
        while (n_with_code < count && all[n_with_code].has_code)
                n_with_code++;
        if (n_with_code > 1)
                note_others(profile, all, n_with_code);
        return all->pid;
}

static void weigh_stacks(struct subject *subject)
{
        const struct profile *profile = &subject->profile;

        subject->stacks = xcalloc(profile->stacks.count, sizeof(*subject->stacks));
        for (size_t i = 0; i < profile->n_samples; i++) {
                const struct profile_sample *it = &profile->samples[i];
                struct weight weight = { 1, it->period, (double)it->period * (double)it->period };

                if (profile->threads[it->thread].pid != subject->pid)
                        continue;
                weight_add(&subject->stacks[it->stack], weight);
                weight_add(&subject->all, weight);
        }
}

/* A process has a capture for each program that it executes, and may run its parent's code. */
static uint32_t choose_source(const struct subject *subject)
{
        const struct profile *profile = &subject->profile;
        CLEANUP(freep) uint64_t *counts = xcalloc(profile->n_sources, sizeof(*counts));
        uint32_t best = PROFILE_NONE;
        uint64_t sum = 0;

        for (uint32_t i = 0; i < profile->stacks.count; i++) {
                uint32_t source = find_source(profile, i);

                if (source != PROFILE_NONE)
                        counts[source] += subject->stacks[i].samples;
        }
        for (uint32_t i = 0; i < profile->n_sources; i++) {
                sum += counts[i];
                if ((counts[i] > 0 || profile->sources[i].pid == subject->pid) &&
                    (best == PROFILE_NONE || counts[i] >= counts[best]))
                        best = i;
        }
        if (best != PROFILE_NONE && sum > counts[best])
                log_info("process %" PRIu32 " ran the code of several captures; taking %s, and "
                         "leaving out the code of %" PRIu64 " samples",
                         subject->pid, profile->sources[best].history->path, sum - counts[best]);
        return best;
}

static int open_recording(struct subject *subject, const char *path, struct subject_choice choice)
{
        struct profile *profile = &subject->profile;
        uint32_t pid = (uint32_t)min_u64(choice.pid, UINT32_MAX);

        int r = profile_load(
                profile, path,
                &(struct profile_filter){ choice.event, .pids = &pid, .n_pids = pid != 0,
                                          .ignores_natives = !choice.shows_native_code });
        if (r != 0)
                return r;

        subject->pid = choose_process(profile);
        weigh_stacks(subject);
        subject->source = choose_source(subject);
        if (subject->source == PROFILE_NONE)
                return log_errno(-ENOENT,
                                 "%s has no captured JIT code%s; 'jitdumpctl record' captures it, "
                                 "and 'jitdumpctl report' shows all samples",
                                 path, pid ? " of that process" : "");

        /* Messages give a history's path, and the user has named no capture. That may be gone. */
        struct history *history = (struct history *)profile->sources[subject->source].history;
        free(history->path);
        history->path = allocated(text_format("%s", profile_string(profile, profile->path)));
        subject->history = history;
        return 0;
}

int subject_init(struct subject *subject, const char *operand, struct subject_choice choice,
                 struct history_scope scope)
{
        *subject = (struct subject){ 0 };
        if (input_is_recording(AT_FDCWD, operand))
                return open_recording(subject, operand, choice);
        if (choice.pid != 0 || choice.event)
                return verb_usage_error("%s is for a recording, which %s is not",
                                        choice.event ? "--event" : "--pid", operand);

        int r = capture_open_part(operand, scope, &subject->capture);
        subject->history = subject->capture;
        return r;
}

void subject_deinit(struct subject *subject)
{
        free(subject->stacks);
        profile_deinit(&subject->profile);
        history_free(subject->capture);
}

const char *subject_strerror(const struct subject *subject, int error)
{
        if (error == -ENODATA && subject_has_samples(subject))
                return "an injected recording keeps the bytes only of code that its samples have, "
                       "and the rest are in the capture alone";
        return listing_strerror(error);
}
