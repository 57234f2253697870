/* SPDX-License-Identifier: MIT */
#include "base/buffer.h"
#include "base/log.h"
#include "ctl/cli/verb.h"
#include "ctl/profile/naming.h"
#include "ctl/query/captures.h"

static int run(struct inject_options *options, const char *const *names, bool json)
{
        CLEANUP(inject_report_deinit) struct inject_report report = { 0 };
        CLEANUP(freep) char **paths = calloc(options->n_captures + 1, sizeof(*paths));
        int r = paths ? 0 : log_errno(-ENOMEM, "%m");

        for (size_t i = 0; r == 0 && i < options->n_captures; i++) {
                CLEANUP(history_freep) struct history *history = NULL;

                r = capture_open(names[i], &history);
                if (r == 0)
                        paths[i] = STEAL(history->path);
        }
        options->captures = paths;
        if (r == 0)
                r = naming_inject(*options, &report) ?: naming_print(&report, json);

        for (size_t i = 0; paths && i < options->n_captures; i++)
                free(paths[i]);
        return r;
}

static struct inject_options arg = { .input = "perf.data" };
static const char **capture_names;

static int add_capture(const struct verb_option *option, const char *text)
{
        return ARRAY_APPEND(capture_names, arg.n_captures, text) < 0 ? log_errno(-ENOMEM, "%m") : 0;
}

static const struct verb_option options[] = {
        { "input", 'i', "FILE", "the recording, or - (default: perf.data)", .text = &arg.input },
        { "output", 'o', "FILE", "the new recording", .text = &arg.output },
        { "all", .help = "write all code, not only what was sampled", .flag = &arg.all },
        { "capture", 0, "CAPTURE", "use this one too, wherever it comes from",
          .parse = add_capture },
        { 0 },
};

static int inject_main(char **operands, bool json)
{
        if (operands[0])
                return verb_usage_error("unexpected argument '%s'; the input goes after -i",
                                        operands[0]);
        if (!arg.output || !arg.output[0] || strcmp(arg.output, "-") == 0)
                return verb_usage_error("name the output file with -o");
        return run(&arg, capture_names, json);
}

const struct verb verb_inject = {
        .name = "inject",
        .arguments = "[-i FILE] -o FILE [--all] [--capture CAPTURE]... [--json]",
        .summary = "Give the JIT code in a perf recording its names",
        .description =
                "Writes a recording for 'perf report', and ELF files in a directory beside it.\n"
                "The summary counts each process's samples in JIT code:\n"
                "  NAMED       have their function\n"
                "  INFERRED    have it too, though it was reported a moment later\n"
                "  UNCAPTURED  the process reported no code; see 'jitdumpctl doctor'\n"
                "  UNREPORTED  it reported none at that address\n"
                "  UNLOADED    the code there had been unloaded or unmapped\n"
                "  UNCERTAIN   of the named: the code changed within the clocks' error\n",
        .examples = "  jitdumpctl inject -i perf.data -o named.data && perf report -i named.data\n",
        .options = options,
        .json = true,
        .max_operands = VERB_ANY_OPERANDS,
        .run = inject_main,
};
