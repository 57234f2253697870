/* SPDX-License-Identifier: MIT */

#include "base/alloc.h"
#include "base/log.h"
#include "ctl/cli/output.h"
#include "ctl/cli/verb.h"
#include "ctl/inspect/display.h"
#include "ctl/inspect/heat.h"
#include "ctl/query/captures.h"
#include "ctl/query/instant.h"
#include "ctl/query/method.h"
#include "ctl/query/selection.h"
#include "disasm/formatter.h"
#include "store/versions.h"

static struct {
        const char *time_text; /* NULL without --time */
        struct instant instant;
        bool all_versions;
        bool diffable;
        bool thumb;
        struct subject_choice choice;
} arg;

struct job {
        struct subject subject;
        const struct history *history; /* its own */
        struct heat heat;
        struct selection selection;
        uint64_t time;
};

static void job_deinit(struct job *job)
{
        selection_deinit(&job->selection);
        heat_deinit(&job->heat);
        subject_deinit(&job->subject);
}

static int choose_at_time(struct job *job)
{
        struct selection *selection = &job->selection;
        uint64_t time;

        int r = instant_resolve_whole(&arg.instant, job->history, &time);
        if (r < 0)
                return r;

        job->time = time;
        for (size_t i = 0; i < selection->n_versions; i++)
                job->time = max_u64(job->time, instant_snap(&arg.instant, job->history,
                                                            selection->versions[i], time));
        r = selection_check_known(selection, job->time) ?: selection_check(selection);
        if (r < 0)
                return r;

        uint64_t first = selection->versions[0]->begin;
        selection_keep_live(selection, job->time);
        if (selection->n_versions == 0)
                return log_errno(
                        -ENOENT,
                        "'%s' was not there at %s; it first was at %s, and --all-versions says "
                        "when else",
                        selection->text, arg.time_text, instant_text(job->history, first).text);
        return 0;
}

static struct measure measure_whole(struct heat *heat, const struct version *version)
{
        return heat_of(heat, version, 0, version->size);
}

struct sampled_version {
        const struct version *version;
        struct measure measure;
};

static int compare_sampled(const void *left, const void *right)
{
        const struct sampled_version *a = left, *b = right;

        return measure_compare(&a->measure, &b->measure)
                       ?: (a->version > b->version) - (a->version < b->version);
}

/* The hottest first. False, with no change, if none has samples. */
static bool keep_sampled(struct job *job)
{
        struct selection *selection = &job->selection;
        CLEANUP(freep) struct sampled_version *sampled = NULL;
        size_t count = 0;

        for (size_t i = 0; i < selection->n_versions; i++) {
                struct measure measure = measure_whole(&job->heat, selection->versions[i]);

                if (measure.total.samples > 0)
                        XAPPEND(sampled, count,
                                (struct sampled_version){ selection->versions[i], measure });
        }
        ARRAY_SORT(sampled, count, compare_sampled);
        for (size_t i = 0; i < count; i++)
                selection->versions[i] = sampled[i].version;
        selection->n_versions = count ?: selection->n_versions;
        return count > 0;
}

/* If none has bytes all stay, so that the first fails and says why. */
static void keep_those_with_bytes(struct job *job)
{
        struct selection *selection = &job->selection;
        struct function function;
        size_t kept = 0;

        for (size_t i = 0; i < selection->n_versions; i++)
                if (history_read_without_lines(job->history, selection->versions[i], &function) <
                            0 ||
                    !function.code_unknown)
                        selection->versions[kept++] = selection->versions[i];
        if (kept == 0 || kept == selection->n_versions)
                return;
        log_info("leaving out %zu of %zu versions: %s", selection->n_versions - kept,
                 selection->n_versions, subject_strerror(&job->subject, -ENODATA));
        selection->n_versions = kept;
}

/* A part of a name stands for all tiers of a method, since those share a recording's samples. */
static int check_selection(const struct job *job)
{
        return subject_has_samples(&job->subject) && selection_is_one_method(&job->selection)
                       ? 0
                       : selection_check(&job->selection);
}

static int choose_versions(struct job *job, const char *name)
{
        struct selection *selection = &job->selection;

        selection_init(selection, job->history, name, true);
        if (arg.time_text)
                return choose_at_time(job);
        if (arg.all_versions && selection->n_versions > 0)
                return check_selection(job);
        if (keep_sampled(job))
                return check_selection(job);

        int r = selection_check_known(selection, TIME_NEVER) ?: check_selection(job);
        if (r < 0)
                return r;
        if (subject_has_samples(&job->subject))
                log_info("no sample is in the code of '%s'; if it ran, it may have been inlined or "
                         "interpreted",
                         name);
        selection_keep_last(selection);
        return 0;
}

static int show_all(struct job *job, bool json)
{
        CLEANUP(display_deinit)
        struct display display = {
                .subject = &job->subject,
                .heat = &job->heat,
                .time = job->time,
                .diffable = arg.diffable,
                .thumb = arg.thumb,
                .output = json ? output_new(OUTPUT_TABLE, true) : NULL,
        };
        int r = 0;

        exit_unless_allocated(symbols_init(&display.symbols, job->history) == 0);
        for (size_t i = 0; i < job->selection.n_versions && r == 0; i++)
                r = display_show(&display, job->selection.versions[i]);
        return r == 0 && json ? output_print(display.output) : r;
}

static int disasm(char **operands, bool json)
{
        CLEANUP(job_deinit) struct job job = { .time = TIME_OF_VERSION };

        if (arg.time_text && arg.all_versions)
                return verb_usage_error("--time and --all-versions exclude each other");

        int r = subject_init(&job.subject, operands[0], arg.choice, HISTORY_WHOLE);
        if (r != 0)
                return r;
        job.history = job.subject.history;
        if (arg.thumb && job.history->meta.machine != EM_ARM)
                return log_errno(-EINVAL, "--thumb is for 32-bit Arm, which %s is not",
                                 job.history->path);

        method_warn_of_losses(job.history);
        heat_init(&job.heat, &job.subject);
        r = choose_versions(&job, operands[1]);
        if (r < 0)
                return r;
        keep_those_with_bytes(&job);
        return show_all(&job, json);
}

static const struct verb_option options[] = {
        { "time", 0, "T", "the versions that were there then (default: the last, or the sampled)",
          .text = &arg.time_text, .parse = instant_parse_option, .to = &arg.instant },
        { "all-versions", .help = "every version: recompiled, moved and patched",
          .flag = &arg.all_versions },
        { "diffable", .help = "no addresses, offsets or bytes", .flag = &arg.diffable },
        { "thumb", .help = "Arm code is Thumb, even at an even address", .flag = &arg.thumb },
        SUBJECT_OPTIONS(arg.choice),
        { 0 },
};

const struct verb verb_disasm = {
        .name = "disasm",
        .arguments = "[OPTION...] CAPTURE NAME",
        .summary = "Disassemble a function at its real addresses",
        .description = CAPTURE_HELP SUBJECT_HELP SELECTION_HELP INSTANT_HELP,
        .examples = "  jitdumpctl disasm perf.data HashMap.resize\n"
                    "  jitdumpctl disasm $(pidof java) '*String.hashCode*'\n"
                    "  jitdumpctl disasm 4242 0x7f3a5c0012a0 --time 1.5\n",
        .options = options,
        .json = true,
        .min_operands = 2,
        .max_operands = 2,
        .run = disasm,
};
