/* SPDX-License-Identifier: MIT */
#include "inject/inject.h"

#include <libgen.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/newfile.h"
#include "base/text.h"
#include "inject/backdate.h"
#include "inject/keep.h"
#include "inject/write.h"

/* For the processes, for the hits, and to write the output. */
#define N_PASSES 3

/* What the steps have made, for its release. */
struct results {
        struct symbolizer symbolizer;
        struct hits *hits;     /* by process number */
        struct code *code;     /* by source number */
        struct stacks *stacks; /* or NULL */
};

static void results_deinit(struct results *results)
{
        for (size_t i = 0; results->hits && i < results->symbolizer.processes.count; i++)
                hits_deinit(&results->hits[i]);
        for (size_t i = 0; results->code && i < results->symbolizer.sources.n_all; i++)
                code_deinit(&results->code[i]);
        stacks_free(results->stacks);
        free(results->hits);
        free(results->code);
        symbolizer_deinit(&results->symbolizer);
}

void inject_report_deinit(struct inject_report *report)
{
        sources_deinit(&report->sources);
        for (size_t i = 0; i < report->n_objects; i++)
                free(report->objects[i].path);
        free(report->objects);
        free(report->processes);
        free(report->trace.processes);
}

static int check_output(const struct inject_options *options, struct error *error)
{
        struct stat input, output;

        if (stat(options->output, &output) < 0)
                return 0;
        if (!S_ISREG(output.st_mode))
                return error_set(error, -EINVAL, "%s is not a regular file; choose another output",
                                 options->output);
        if (stat(options->input, &input) == 0 && io_is_same_file(&input, &output))
                return error_set(error, -EINVAL,
                                 "%s is the input, which is never changed; choose another output",
                                 options->output);
        return 0;
}

static bool copies_stacks(const struct header *header)
{
        for (size_t i = 0; i < header->n_attributes; i++)
                if (attr_copies_stacks(&header->attributes[i].attr))
                        return true;
        return false;
}

/* Fills the folder beside the output, and makes it only if there is anything to put there. */
static int write_folder(const struct inject_options *options, const struct header *header,
                        struct results *results, char **ret_histories, struct error *error)
{
        CLEANUP(freep) char *path = allocated(text_format("%s.jit", options->output));
        const struct symbolizer *symbolizer = &results->symbolizer;
        char absolute[PATH_MAX];
        struct objects_request request = { absolute, .owner = options->owner,
                                           .group = options->group,
                                           .in_one_piece =
                                                   !results->stacks && copies_stacks(header) };

        int r = code_place(results->code, &symbolizer->processes, results->hits, results->stacks,
                           error);
        if (r <= 0)
                return r;

        /* Like the recording, the code is for its owner alone. */
        if ((mkdir(path, 0700) == 0 ? lchown(path, options->owner, options->group) < 0
                                    : errno != EEXIST) ||
            !realpath(path, absolute))
                return error_set(error, negative_errno(), "cannot create %s: %m", path);

        r = code_write(results->code, symbolizer, results->hits, results->stacks, request, error);
        if (r < 0)
                return r;
        return keep_histories(symbolizer, results->hits, results->code, results->stacks != NULL,
                              &request, ret_histories, error);
}

static int write_output(const struct inject_options *options, struct recording *recording,
                        struct results *results, struct error *error)
{
        CLEANUP(new_file_deinit) struct new_file file = { .fd = -1 };
        ON_OUT_OF_MEMORY(new_file_abandon, &file);
        CLEANUP(freep) char *histories = NULL;

        int r = new_file_init(&file, options->output, 0600);
        if (r == 0 && fchown(file.fd, options->owner, options->group) < 0)
                r = negative_errno();
        if (r < 0)
                return error_set(error, r, "cannot write %s: %m", options->output);

        r = write_folder(options, &recording->header, results, &histories, error);
        if (r == 0)
                r = write_recording(recording, &results->symbolizer.processes, results->hits,
                                    results->code, results->stacks, histories, file.fd);
        if (r < 0)
                return r;

        r = new_file_commit(&file);
        return r < 0 ? error_set(error, r, "cannot write %s: %m", options->output) : 0;
}

static void report_processes(struct inject_report *report, const struct processes *processes,
                             const struct hits *hits)
{
        for (struct process *process = NULL; (process = processes_next(processes, process));) {
                struct sample_counts counts = hits[process->number].counts;
                bool listed = process->n_images > 0 && !process->images[0].frozen;

                counts.pid = process->pid;
                snprintf(counts.command, sizeof(counts.command), "%s", process_command(process));
                for (size_t i = 0; i < N_ELEMENTS(counts.samples); i++)
                        listed |= counts.samples[i] > 0;
                if (listed)
                        XAPPEND(report->processes, report->n_processes, counts);
        }
}

static void report_stacks(struct inject_report *report, const struct header *header,
                          const struct results *results)
{
        struct stack_counts *sum = &report->stack_counts;

        for (size_t i = 0; i < header->n_attributes; i++) {
                const struct perf_event_attr *attr = &header->attributes[i].attr;

                if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
                        report->stacks = results->stacks ? STACKS_UNWOUND : STACKS_UNJUDGED;
                if (attr_copies_stacks(attr))
                        report->copy_size = attr->sample_stack_user;
        }
        for (size_t i = 0; i < results->symbolizer.processes.count; i++) {
                const struct stack_counts *counts = &results->hits[i].counts.stacks;

                for (size_t end = 0; end < UNWOUND_COUNT; end++)
                        sum->ends[end] += counts->ends[end];
                sum->nameless += counts->nameless;
                sum->nameable += counts->nameable;
                sum->deepest = max_u64(sum->deepest, counts->deepest);
        }
}

static void report_objects(struct inject_report *report, struct objects *objects)
{
        for (size_t i = 0; i < objects->n_files; i++) {
                XAPPEND(report->objects, report->n_objects, objects->files[i]);
                objects->files[i].path = NULL;
        }
}

/* The report takes the sources over. */
static void report_sources(struct inject_report *report, struct sources *sources, struct code *code)
{
        for (size_t i = 0; i < sources->n_all; i++) {
                report->n_functions += code[i].n_placements;
                report->n_files += code[i].objects.n_files;
                report->clock_error = max_u64(report->clock_error, sources->all[i]->clock_error);
                report_objects(report, &code[i].objects);
                code_deinit(&code[i]);
        }
        report->sources = *sources;
        *sources = (struct sources){ 0 };
}

static int run(const struct inject_options *options, struct recording *recording,
               struct inject_report *report, struct error *error)
{
        CLEANUP(results_deinit) struct results results = { 0 };
        struct symbolizer *symbolizer = &results.symbolizer;

        recording->only_pids = options->only_pids;
        recording->progress = options->progress;
        recording->n_passes = N_PASSES;
        int r = options->unwind ? stacks_new(&recording->header, &results.stacks) : 0;
        if (r == 0)
                r = symbolizer_init(symbolizer, recording, options->unwind)
                            ?: symbolizer_add_sources(symbolizer, recording, &options->paths);
        if (r < 0)
                return r;

        results.hits = xcalloc(symbolizer->processes.count, sizeof(*results.hits));
        results.code = xcalloc(symbolizer->sources.n_all, sizeof(*results.code));
        r = hits_gather(results.hits, &symbolizer->processes, recording, results.stacks,
                        options->all);
        if (r < 0)
                return r;
        if (recording->header.info.has_trace)
                backdate(results.hits, symbolizer,
                         trace_clock_of(&recording->header).timing == TIMING_NONE);
        r = write_output(options, recording, &results, error);
        if (r < 0)
                return r;

        report_processes(report, &symbolizer->processes, results.hits);
        report_stacks(report, &recording->header, &results);
        if (recording->header.info.has_trace)
                trace_summary_init(&report->trace, &recording->header, &symbolizer->processes,
                                   results.hits);
        if (results.stacks) {
                report_objects(report, &results.stacks->inlined.objects);
                report_objects(report, &results.stacks->objects);
        }
        report_sources(report, &symbolizer->sources, results.code);
        return 0;
}

int inject(const struct inject_options *options, struct inject_report *ret_report,
           struct error *error)
{
        CLEANUP(recording_freep) struct recording *recording = NULL;
        CLEANUP(freep) char *output = allocated(strdup(options->output));

        *ret_report = (struct inject_report){ 0 };
        error->message[0] = '\0';

        int r = check_output(options, error)
                        ?: recording_open(options->input, dirname(output), error, &recording);
        if (r == 0)
                r = run(options, recording, ret_report, error);
        if (r < 0 && !error->message[0])
                error_set(error, r, "%m");
        return r;
}
