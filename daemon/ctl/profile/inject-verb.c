/* SPDX-License-Identifier: MIT */
#include "base/alloc.h"
#include "ctl/cli/verb.h"
#include "ctl/profile/naming.h"
#include "ctl/query/captures.h"

static struct inject_options arg = { .input = "perf.data" };
static char **captures;
static bool no_cache;

static int add_capture(const struct verb_option *option, const char *text)
{
        XAPPEND(captures, arg.paths.n_captures, allocated(strdup(text)));
        return 0;
}

/* Each name gives way to the path that it stands for. */
static int resolve_captures(void)
{
        for (size_t i = 0; i < arg.paths.n_captures; i++) {
                CLEANUP(history_freep) struct history *history = NULL;

                int r = capture_open_part(captures[i], HISTORY_OUTLINE, &history);
                if (r != 0)
                        return r;
                free(captures[i]);
                captures[i] = STEAL(history->path);
        }
        arg.paths.captures = captures;
        return 0;
}

static const struct verb_option options[] = {
        { "input", 'i', "FILE", "the recording, or - (default: perf.data)", .text = &arg.input },
        { "output", 'o', "FILE", "the new recording", .text = &arg.output },
        { "all", .help = "write all code, not only what was sampled", .flag = &arg.all },
        { "unwind", .help = "turn the stacks of --call-graph dwarf into call chains",
          .flag = &arg.unwind },
        { "capture", 0, "CAPTURE", "use this one too, wherever it comes from",
          .parse = add_capture },
        { "no-buildid-cache", 'N', .help = "keep the ELF files out of perf's cache, ~/.debug",
          .flag = &no_cache },
        { 0 },
};

static int inject_main(char **operands, bool json)
{
        CLEANUP(inject_report_deinit) struct inject_report report = { 0 };

        if (operands[0])
                return verb_usage_error("unexpected argument '%s'; the input goes after -i",
                                        operands[0]);
        if (!arg.output || !arg.output[0] || strcmp(arg.output, "-") == 0)
                return verb_usage_error("name the output file with -o");

        int r = resolve_captures() ?: naming_inject(arg, &report);
        if (r == 0 && !no_cache)
                naming_cache(&report);
        return r ?: naming_print(&report, json);
}

const struct verb verb_inject = {
        .name = "inject",
        .arguments = "[-i FILE] -o FILE [--all] [--unwind] [-N] [--capture CAPTURE]... [--json]",
        .summary = "Give the JIT code in a perf recording its names",
        .description =
                "Writes a recording for 'perf report', and ELF files in a directory beside it.\n"
                "The summary counts each process's samples in JIT code:\n"
                "  NAMED       have their function\n"
                "  INFERRED    have it too, though it was reported a moment later\n"
                "  UNKNOWN     records were lost that could have changed the code\n"
                "  UNLOADED    the code there had been unloaded or unmapped\n"
                "  UNREPORTED  the process reported no code at that address\n"
                "  UNCAPTURED  it reported none at all; see 'jitdumpctl doctor'\n"
                "  UNCERTAIN   of the named: the code changed within the clocks' error\n"
                "For a hardware trace, it tells how much of the code perf can decode exactly.\n",
        .examples = "  jitdumpctl inject -i perf.data -o named.data && perf report -i named.data\n",
        .options = options,
        .json = true,
        .max_operands = VERB_ANY_OPERANDS,
        .run = inject_main,
};
