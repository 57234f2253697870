/* SPDX-License-Identifier: MIT */
#include "ctl/profile/naming.h"

#include <inttypes.h>

#include "base/log.h"
#include "ctl/cli/output.h"
#include "ctl/query/captures.h"

static const struct {
        const char *key, *label, *words;
} outcomes[SAMPLE_OUTCOME_COUNT] = {
        [SAMPLE_NAMED] = { "named", "NAMED", NULL },
        [SAMPLE_INFERRED] = { "inferred", "INFERRED", NULL },
        [SAMPLE_UNCAPTURED] = { "uncaptured", "UNCAPTURED", "in processes that reported no code" },
        [SAMPLE_UNREPORTED] = { "unreported", "UNREPORTED", "in code that was never reported" },
        [SAMPLE_UNLOADED] = { "unloaded", "UNLOADED", "in code that had been unloaded" },
};

static bool progress_shown;

static void show_progress(double fraction)
{
        fprintf(stderr, "\rinjecting: %3.0f%%", 100 * fraction);
        progress_shown = true;
}

static unsigned sudo_id(const char *variable)
{
        const char *text = geteuid() == 0 ? getenv(variable) : NULL;
        char *end;
        unsigned long id = text ? strtoul(text, &end, 10) : 0;

        return text && *text && !*end ? (unsigned)id : (unsigned)-1;
}

int naming_inject(struct inject_options options, struct inject_report *ret_report)
{
        CLEANUP(captures_deinit) struct captures captures = { 0 };
        struct fault fault;

        int r = captures_init(&captures);
        if (r < 0)
                return r;

        options.state_dirs = captures.state_dirs;
        options.n_state_dirs = captures.n_state_dirs;
        options.owner = sudo_id("SUDO_UID");
        options.group = sudo_id("SUDO_GID");
        options.progress = isatty(STDERR_FILENO) ? show_progress : NULL;

        r = inject(&options, ret_report, &fault);
        if (progress_shown)
                fputs("\r\033[K", stderr);
        if (r < 0)
                return log_errno(r, "%s", fault.text);

        for (size_t i = 0; i < ret_report->n_notes; i++)
                log_warning("%s", ret_report->notes[i]);
        for (size_t i = 0; i < ret_report->n_sources; i++)
                if (json_member(json_member(captures.status, "unwritten"),
                                basename(ret_report->sources[i])))
                        log_warning("%s is losing records for lack of room, so code may lack its "
                                    "name or keep an old one",
                                    ret_report->sources[i]);
        return 0;
}

static void output_process(const struct inject_process *process, struct output *output)
{
        uint64_t unnamed = 0;

        output_begin_row(output);
        output_count(output, "pid", "PID", process->pid);
        for (size_t i = 0; i < SAMPLE_OUTCOME_COUNT; i++) {
                output_count(output, outcomes[i].key, outcomes[i].label, process->samples[i]);
                unnamed += outcomes[i].words ? process->samples[i] : 0;
        }
        output_count(output, "unnamed", NULL, unnamed);
        output_count(output, "uncertain", "UNCERTAIN", process->uncertain);
        output_end(output);
}

static void output_texts(struct output *output, const char *key, const char *label,
                         char *const *texts, size_t count)
{
        output_begin_list(output, key);
        for (size_t i = 0; i < count; i++)
                output_text(output, "", label, texts[i]);
        output_end(output);
}

int naming_print(const struct inject_report *report, bool json)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);

        output_texts(output, "sources", NULL, report->sources, report->n_sources);
        output_texts(output, "notes", NULL, report->notes, report->n_notes);
        output_count(output, NULL, "Captures and dumps", report->n_sources);
        output_count(output, "functions", "Functions", report->n_functions);
        output_count(output, "files", "ELF files", report->n_files);
        output_count(output, "clock_error_ns", "Clocks agree within", report->clock_error);
        output_remark(output, " ns");

        output_begin_table(output, "processes");
        for (size_t i = 0; i < report->n_processes; i++)
                output_process(&report->processes[i], output);
        output_end(output);
        return output_print(output);
}

void naming_log(const struct inject_report *report)
{
        uint64_t totals[SAMPLE_OUTCOME_COUNT] = { 0 }, all = 0;

        for (size_t i = 0; i < report->n_processes; i++) {
                for (size_t outcome = 0; outcome < SAMPLE_OUTCOME_COUNT; outcome++) {
                        totals[outcome] += report->processes[i].samples[outcome];
                        all += report->processes[i].samples[outcome];
                }
        }

        if (all == 0) {
                log_info("no sample lay in JIT code; if you expected some, the JIT may be off, as "
                         "PHP's is by default: 'jitdumpctl doctor PID' checks a running process");
                return;
        }

        log_info("%" PRIu64 " of %" PRIu64 " samples in JIT code have a name",
                 totals[SAMPLE_NAMED] + totals[SAMPLE_INFERRED], all);
        for (size_t outcome = 0; outcome < SAMPLE_OUTCOME_COUNT; outcome++)
                if (outcomes[outcome].words && totals[outcome] > 0)
                        log_info("%" PRIu64 " %s %s", totals[outcome],
                                 totals[outcome] == 1 ? "is" : "are", outcomes[outcome].words);
}
