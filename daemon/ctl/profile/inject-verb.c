/* SPDX-License-Identifier: MIT */
#include "base/log.h"
#include "ctl/cli/verb.h"
#include "ctl/profile/naming.h"
#include "ctl/query/catalog.h"

static int run(struct inject_options *options, char *const *captures, bool json)
{
        CLEANUP(inject_report_deinit) struct inject_report report = { 0 };
        CLEANUP(freep) char **paths = calloc(options->n_captures + 1, sizeof(*paths));
        int r = paths ? 0 : log_errno(-ENOMEM, "%m");

        for (size_t i = 0; r == 0 && i < options->n_captures; i++) {
                CLEANUP(history_freep) struct history *history = NULL;

                r = catalog_open(captures[i], &history);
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

static int inject_main(int argc, char **argv)
{
        static const struct option long_options[] = {
                { "input", required_argument, NULL, 'i' },
                { "output", required_argument, NULL, 'o' },
                { "all", no_argument, NULL, 'a' },
                { "capture", required_argument, NULL, 'c' },
                { "json", no_argument, NULL, 'j' },
                { "help", no_argument, NULL, 'h' },
                { 0 },
        };
        CLEANUP(freep) char **captures = calloc((size_t)argc, sizeof(*captures));
        struct inject_options options = { .input = "perf.data" };
        bool json = false;

        if (!captures)
                return verb_exit_status(log_errno(-ENOMEM, "%m"));

        for (int option; (option = getopt_long(argc, argv, ":i:o:h", long_options, NULL)) >= 0;) {
                if (option == 'i')
                        options.input = optarg;
                else if (option == 'o')
                        options.output = optarg;
                else if (option == 'a')
                        options.all = true;
                else if (option == 'c')
                        captures[options.n_captures++] = optarg;
                else if (option == 'j')
                        json = true;
                else
                        return verb_other_option(&verb_inject, option, argv);
        }
        if (optind < argc)
                return verb_usage_error(&verb_inject,
                                        "unexpected argument '%s'; the input goes after -i",
                                        argv[optind]);
        if (!options.output || !options.output[0] || strcmp(options.output, "-") == 0)
                return verb_usage_error(&verb_inject, "name the output file with -o");
        return verb_exit_status(run(&options, captures, json));
}

const struct verb verb_inject = {
        .name = "inject",
        .arguments = "[-i FILE] -o FILE [--all] [--capture CAPTURE]... [--json]",
        .summary = "Give the JIT code in a perf recording its names",
        .details = "Writes a recording for 'perf report', and ELF files in a directory beside it.\n"
                   "The summary counts each process's samples in JIT code:\n"
                   "  NAMED       have their function\n"
                   "  INFERRED    have it too, though it was reported a moment later\n"
                   "  UNCAPTURED  the process reported no code; see 'jitdumpctl doctor'\n"
                   "  UNREPORTED  it reported none at that address\n"
                   "  UNLOADED    the code there had been unloaded or unmapped\n"
                   "  UNCERTAIN   of the named: the code changed within the clocks' error\n\n"
                   "Options:\n"
                   "  -i, --input FILE     the recording, or - (default: perf.data)\n"
                   "  -o, --output FILE    the new recording\n"
                   "  --all                write all code, not only what was sampled\n"
                   "  --capture CAPTURE    use this one too, wherever it comes from\n"
                   "  --json               print JSON\n\n"
                   "Examples:\n"
                   "  jitdumpctl inject -i perf.data -o named.data && perf report -i named.data\n",
        .run = inject_main,
};
