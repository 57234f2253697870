/* SPDX-License-Identifier: MIT */
#include "ctl/profile/naming.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/output.h"
#include "ctl/cli/progress.h"
#include "ctl/profile/buildid-cache.h"
#include "ctl/profile/stack-summary.h"
#include "ctl/profile/tracing.h"
#include "ctl/query/captures.h"

static const struct {
        const char *key, *label, *words;
} outcomes[OUTCOME_NATIVE] = {
        [OUTCOME_NAMED] = { "named", "NAMED", NULL },
        [OUTCOME_INFERRED] = { "inferred", "INFERRED", NULL },
        [OUTCOME_UNKNOWN] = { "unknown", "UNKNOWN",
                              "in code that is unknown, because records were lost or history "
                              "was dropped" },
        [OUTCOME_UNLOADED] = { "unloaded", "UNLOADED", "in code that had been unloaded" },
        [OUTCOME_UNREPORTED] = { "unreported", "UNREPORTED", "in code that was never reported" },
        [OUTCOME_UNCAPTURED] = { "uncaptured", "UNCAPTURED", "in processes that reported no code" },
};

static unsigned sudo_id(const char *variable)
{
        const char *text = geteuid() == 0 ? getenv(variable) : NULL;
        uint64_t id;

        return text && text_parse_count(text, &id) == 0 ? (unsigned)id : (unsigned)-1;
}

int naming_inject(struct inject_options options, struct inject_report *ret_report)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };
        struct error error;

        int r = captures_init(&captures);
        if (r < 0)
                return r;

        options.paths.state_dirs = captures.state_dirs;
        options.paths.n_state_dirs = captures.n_state_dirs;
        options.owner = sudo_id("SUDO_UID");
        options.group = sudo_id("SUDO_GID");
        options.progress = progress_show;

        progress_begin("injecting");
        r = inject(&options, ret_report, &error);
        progress_end();
        if (r < 0)
                return log_errno(r, "%s", error.message);

        const struct sources *sources = &ret_report->sources;
        for (size_t i = 0; i < sources->n_notes; i++)
                log_warning("%s", sources->notes[i]);
        for (size_t i = 0; i < sources->n_all; i++) {
                const char *path = sources->all[i]->history->path;

                if (json_member(json_member(captures.status, "unwritten"), basename(path)))
                        log_warning("%s is losing records for lack of room, so some of its "
                                    "code is unknown",
                                    path);
        }
        if (ret_report->trace.present)
                tracing_warn(&ret_report->trace);
        return 0;
}

void naming_cache(const struct inject_report *report)
{
        buildid_cache_add(report->objects, report->n_objects, sudo_id("SUDO_UID"),
                          sudo_id("SUDO_GID"));
}

static void output_process(const struct sample_counts *process, struct output *output)
{
        uint64_t unnamed = 0;

        output_begin_row(output);
        output_count(output, "pid", "PID", process->pid);
        for (size_t i = 0; i < N_ELEMENTS(outcomes); i++) {
                output_count(output, outcomes[i].key, outcomes[i].label, process->samples[i]);
                unnamed += outcomes[i].words ? process->samples[i] : 0;
        }
        output_count(output, "unnamed", NULL, unnamed);
        output_count(output, "uncertain", "UNCERTAIN", process->uncertain);
        output_end(output);
}

/* Beside a trace, they matter only if it has samples in JIT code too. */
static bool has_sample_counts(const struct inject_report *report)
{
        for (size_t i = 0; i < report->n_processes; i++)
                for (size_t outcome = 0; outcome < N_ELEMENTS(outcomes); outcome++)
                        if (report->processes[i].samples[outcome] > 0)
                                return true;
        return !report->trace.present;
}

int naming_print(const struct inject_report *report, bool json)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        output_begin_list(output, "sources");
        for (size_t i = 0; i < report->sources.n_all; i++)
                output_text(output, "", NULL, report->sources.all[i]->history->path);
        output_end(output);
        output_begin_list(output, "notes");
        for (size_t i = 0; i < report->sources.n_notes; i++)
                output_text(output, "", NULL, report->sources.notes[i]);
        output_end(output);

        output_count(output, NULL, "Captures and dumps", report->sources.n_all);
        output_count(output, "functions", "Functions", report->n_functions);
        output_count(output, "files", "ELF files", report->n_files);
        output_count(output, "clock_error_ns", "Clocks agree within", report->clock_error);
        output_remark(output, " ns");

        if (report->stacks == STACKS_UNWOUND)
                stack_summary_output(&report->stack_counts, output);
        stack_summary_log(report, false);
        if (report->trace.present)
                tracing_output(&report->trace, output);

        output_begin_table(output, "processes");
        for (size_t i = 0; i < report->n_processes && (json || has_sample_counts(report)); i++)
                output_process(&report->processes[i], output);
        output_end(output);
        return output_print(output);
}

static bool has_code(const struct sources *sources)
{
        for (size_t i = 0; i < sources->n_all; i++)
                if (sources->all[i]->history->timeline.n_versions > 0)
                        return true;
        return false;
}

static void log_samples(const struct inject_report *report)
{
        uint64_t totals[N_ELEMENTS(outcomes)] = { 0 }, all = 0;

        for (size_t i = 0; i < report->n_processes; i++) {
                for (size_t outcome = 0; outcome < N_ELEMENTS(outcomes); outcome++) {
                        totals[outcome] += report->processes[i].samples[outcome];
                        all += report->processes[i].samples[outcome];
                }
        }

        /* An interpreter's functions are only ever callers. */
        if (all == 0 && report->stacks != STACKS_NONE && report->n_functions > 0)
                return;
        if (all == 0) {
                log_info("no sample lay in JIT code; %s",
                         has_code(&report->sources)
                                 ? "some was captured, but it only calls other code, or ran too "
                                   "briefly for this sampling rate"
                                 : "if you expected some, 'jitdumpctl doctor PID' checks a running "
                                   "process");
                return;
        }

        log_info("%" PRIu64 " of %" PRIu64 " samples in JIT code have a name",
                 totals[OUTCOME_NAMED] + totals[OUTCOME_INFERRED], all);
        for (size_t outcome = 0; outcome < N_ELEMENTS(outcomes); outcome++)
                if (outcomes[outcome].words && totals[outcome] > 0)
                        log_info("%" PRIu64 " %s %s", totals[outcome],
                                 totals[outcome] == 1 ? "is" : "are", outcomes[outcome].words);
}

void naming_log(const struct inject_report *report, const char *output,
                const struct unnamed_context *unnamed)
{
        CLEANUP(freep) char *word = allocated(text_shell_word(output));

        if (report->trace.present)
                tracing_log(&report->trace);
        if (has_sample_counts(report))
                log_samples(report);
        if (unnamed)
                unnamed_log(report, unnamed);
        stack_summary_log(report, true);
        if (report->trace.present) {
                log_info("the recording is ready: perf script --insn-trace -i %s%s", word,
                         stack_summary_perf_option(report));
                return;
        }

        bool is_default = strcmp(output, "perf.data") == 0;
        log_info("the recording is ready: jitdumpctl report%s%s", is_default ? "" : " -i ",
                 is_default ? "" : word);
        log_info("or with perf: perf report -i %s%s", word, stack_summary_perf_option(report));
}
