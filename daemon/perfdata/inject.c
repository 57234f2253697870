/* SPDX-License-Identifier: MIT */
#include <libgen.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "perfdata/injection.h"

#define N_PASSES 3
#define EVENTS_PER_PROGRESS 16384

static void injection_deinit(struct injection *injection)
{
        free(injection->additions);
        free(injection->omissions);
        tasks_deinit(injection);
        sources_deinit(injection);
        if (injection->recording)
                recording_free(injection->recording);
}

void inject_report_deinit(struct inject_report *report)
{
        for (size_t i = 0; i < report->n_sources; i++)
                free(report->sources[i]);
        for (size_t i = 0; i < report->n_notes; i++)
                free(report->notes[i]);
        free(report->sources);
        free(report->notes);
        free(report->processes);
        *report = (struct inject_report){ 0 };
}

int injection_pass(struct injection *injection,
                   int (*visit)(struct injection *injection, const struct event *event))
{
        struct event event;
        int r;

        recording_rewind(injection->recording);
        while ((r = recording_next(injection->recording, &event)) > 0) {
                r = visit(injection, &event);
                if (r < 0)
                        return r;
                if (injection->options->progress && (event.number + 1) % EVENTS_PER_PROGRESS == 0)
                        injection->options->progress((injection->passes_done +
                                                      recording_progress(injection->recording)) /
                                                     N_PASSES);
        }
        injection->passes_done++;
        return r;
}

static int append_text(char ***texts, size_t *count, const char *text)
{
        if (array_grow(texts, *count, sizeof(char *)) < 0 || !((*texts)[*count] = strdup(text)))
                return -ENOMEM;
        (*count)++;
        return 0;
}

int injection_note(struct injection *injection, const char *format, ...)
{
        struct inject_report *report = injection->report;
        char text[2048];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        /* A process in a container has two markers for one capture. */
        if (report->n_notes > 0 && strcmp(report->notes[report->n_notes - 1], text) == 0)
                return 0;
        return append_text(&report->notes, &report->n_notes, text);
}

static int check_output(const struct inject_options *options, struct fault *fault)
{
        struct stat input, output;

        if (stat(options->output, &output) < 0)
                return 0;
        if (!S_ISREG(output.st_mode))
                return fault_set(fault, -EINVAL, "%s is not a regular file; choose another output",
                                 options->output);
        if (stat(options->input, &input) == 0 && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
                return fault_set(fault, -EINVAL,
                                 "%s is the input, which is never changed; choose another output",
                                 options->output);
        return 0;
}

static int check_usable(struct injection *injection)
{
        if (!recording_facts(injection->recording)->timed)
                return fault_set(
                        injection->fault, -EINVAL,
                        "%s has no timestamps, so nothing tells which code ran; record with -T",
                        injection->options->input);
        return 0;
}

/* Were the output written all the same, it would look like a success. */
static int check_clocks(struct injection *injection)
{
        const struct inject_report *report = injection->report;

        if (injection->clock_refused && injection->n_sources == 0)
                return fault_set(injection->fault, -EDOM, "%s", report->notes[report->n_notes - 1]);
        return 0;
}

static int fill_report(struct injection *injection)
{
        struct inject_report *report = injection->report;
        int r = 0;

        for (size_t i = 0; r == 0 && i < injection->n_tasks; i++) {
                const struct task *task = injection->tasks[i];
                bool listed = task->n_images > 0 && !task->images[0].frozen;

                for (size_t outcome = 0; outcome < SAMPLE_OUTCOME_COUNT; outcome++)
                        listed |= task->counts.samples[outcome] > 0;
                if (listed)
                        r = ARRAY_APPEND(report->processes, report->n_processes, task->counts);
        }
        for (size_t i = 0; r == 0 && i < injection->n_sources; i++) {
                const struct source *source = injection->sources[i];

                report->n_functions += source->n_placements;
                report->clock_error = max_u64(report->clock_error, source->clock_error);
                r = append_text(&report->sources, &report->n_sources, source->history->path);
        }
        return r;
}

int inject(const struct inject_options *options, struct inject_report *ret_report,
           struct fault *fault)
{
        CLEANUP(injection_deinit)
        struct injection injection = { .options = options, .report = ret_report, .fault = fault };
        CLEANUP(freep) char *output = strdup(options->output);

        *ret_report = (struct inject_report){ 0 };
        fault->text[0] = '\0';

        int r = !output ? -ENOMEM : check_output(options, fault);
        if (r == 0)
                r = recording_open(options->input, dirname(output), fault, &injection.recording);
        if (r == 0)
                r = tasks_survey(&injection) ?: check_usable(&injection);
        if (r == 0)
                r = sources_find(&injection) ?: check_clocks(&injection);
        if (r == 0)
                r = needs_gather(&injection) ?: plan_make(&injection);
        if (r == 0)
                r = fill_report(&injection) ?: emit(&injection);

        if (r < 0 && !fault->text[0])
                fault_set(fault, r, "%m");
        if (r < 0)
                inject_report_deinit(ret_report);
        return r;
}
