/* SPDX-License-Identifier: MIT */
#include <fcntl.h>

#include "base/alloc.h"
#include "base/newfile.h"
#include "base/text.h"
#include "ctl/cli/verb.h"
#include "ctl/report/report.h"
#include "ctl/report/roots.h"
#include "ctl/samples/load.h"
#include "perfdata/input.h"

#define TOP_DEFAULT 20
#define TOP_UNSET UINT64_MAX

static const struct format {
        const char *name, *suffix;
        int (*write)(const struct report *report);
        bool is_graph;    /* a flame graph, or the stacks for one */
        bool for_reading; /* in a terminal */
} formats[] = {
        { "text", ".txt", text_write, false, true },
        { "folded", ".folded", folded_write, true, true },
        { "html", ".html", html_write, true, false },
        { "svg", ".svg", svg_write, true, false },
        { "pprof", ".pb.gz", pprof_write, false, false },
};

static struct {
        const char *input, *output, *base;
        const struct format *format;
        struct profile_filter filter;
        uint64_t top;
        bool source;
} arg = { "perf.data", .top = TOP_UNSET };

static int parse_format(const struct verb_option *option, const char *text)
{
        for (arg.format = formats; arg.format < formats + N_ELEMENTS(formats); arg.format++)
                if (strcmp(text, arg.format->name) == 0)
                        return 0;
        return verb_bad_value(option, text, "text, folded, html, svg or pprof");
}

static int parse_ids(const struct verb_option *option, const char *text, uint32_t **ids,
                     size_t *count)
{
        CLEANUP(freep) char *copy = allocated(strdup(text));
        uint64_t id;

        for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
                if (text_parse_count(word + strspn(word, " "), &id) < 0 || id > INT32_MAX)
                        return verb_bad_value(option, text, "numbers, with commas between them");
                XAPPEND(*ids, *count, (uint32_t)id);
        }
        return 0;
}

static int parse_pids(const struct verb_option *option, const char *text)
{
        return parse_ids(option, text, &arg.filter.pids, &arg.filter.n_pids);
}

static int parse_tids(const struct verb_option *option, const char *text)
{
        return parse_ids(option, text, &arg.filter.tids, &arg.filter.n_tids);
}

static int parse_time(const struct verb_option *option, const char *text)
{
        struct profile_filter *filter = &arg.filter;
        const char *rest = text, *comma = strchr(text, ',');

        if (!text_take_seconds(&rest, &filter->from) || *rest++ != ',' ||
            !text_take_seconds(&rest, &filter->until) || *rest ||
            (comma && strpbrk(comma, "0123456789") && filter->until <= filter->from))
                return verb_bad_value(
                        option, text,
                        "FROM,TO in seconds after the first sample, as in 2,7.5 or 2, or ,7.5");
        return 0;
}

static bool is_standard_output(void)
{
        return !arg.output || strcmp(arg.output, "-") == 0;
}

static const struct format *format_of_name(const char *name)
{
        size_t length = strlen(name);

        for (const struct format *it = formats; it < formats + N_ELEMENTS(formats); it++)
                if (length >= strlen(it->suffix) &&
                    strcasecmp(name + length - strlen(it->suffix), it->suffix) == 0)
                        return it;
        return NULL;
}

static int check_arguments(char **operands, bool json)
{
        if (operands[0])
                return verb_usage_error("unexpected argument '%s'; the recording goes after -i",
                                        operands[0]);
        if (!arg.format)
                arg.format = is_standard_output() ? formats : format_of_name(arg.output) ?: json ? formats : NULL;
        if (!arg.format)
                return verb_usage_error("%s ends in none of .txt, .folded, .html, .svg and .pb.gz; "
                                        "name its format with --format",
                                        arg.output);
        if (arg.format != formats && (json || arg.top != TOP_UNSET))
                return verb_usage_error("%s is for the format text", json ? "--json" : "--top");
        if (arg.source && arg.format->write != html_write)
                return verb_usage_error("--source is for the format html");
        if (arg.base && !arg.format->is_graph)
                return verb_usage_error("--base is for a flame graph, as with -o diff.html; "
                                        "'jitdumpctl diff' compares two recordings in text");
        if (!arg.format->for_reading && is_standard_output() && isatty(STDOUT_FILENO))
                return verb_usage_error("name a file with -o, such as profile%s",
                                        arg.format->suffix);
        if (!is_standard_output() && (new_file_would_replace(arg.output, arg.input) ||
                                      input_is_recording(AT_FDCWD, arg.output)))
                return log_errno(-EINVAL, "will not replace %s, which is a recording", arg.output);
        return 0;
}

/* The text and pprof weigh samples by their periods themselves, and the others count them. */
static void heed_periods(struct profile *profile)
{
        if (!arg.format->is_graph || !profile_has_uneven_periods(profile))
                return;
        if (arg.format->write == folded_write)
                log_warning("the samples of %s differ in period, which folded stacks cannot tell; "
                            "the other formats weigh them",
                            profile_string(profile, profile->path));
        else
                profile_even_out(profile);
}

static int report(char **operands, bool json)
{
        CLEANUP(profile_deinit) struct profile profile = { 0 }, base = { 0 };
        CLEANUP(new_file_deinit) struct new_file file = { .fd = -1 };
        ON_OUT_OF_MEMORY(new_file_abandon, &file);

        bool compares = arg.base != NULL;
        int r = check_arguments(operands, json);
        if (r == 0 && !is_standard_output())
                r = new_file_init_output(&file, arg.output);
        if (r == 0)
                r = profile_load(&profile, arg.input, &arg.filter);
        if (r == 0 && compares) {
                arg.filter.event = arg.filter.event ?: profile_string(&profile, profile.event);
                r = profile_load(&base, arg.base, &arg.filter);
        }
        if (r != 0)
                return r;

        heed_periods(&profile);
        if (compares) {
                heed_periods(&base);
                roots_compare(&profile, &base);
        }
        r = arg.format->write(&(struct report){ &profile, compares ? &base : NULL, json,
                                                arg.top != TOP_UNSET ? arg.top
                                                : json               ? 0
                                                                     : TOP_DEFAULT,
                                                arg.source, file.stream ?: stdout });
        return r == 0 && file.stream ? new_file_commit_output(&file) : r;
}

static const struct verb_option options[] = {
        { "input", 'i', "FILE", "the recording, or - (default: perf.data)", .text = &arg.input },
        { "output", 'o', "FILE", "where to write it (default: standard output)",
          .text = &arg.output },
        { "format", 0, "text|folded|html|svg|pprof", "by default as the name of -o ends, else text",
          .parse = parse_format },
        { "pid", 'p', "PID,...", "only these processes", .parse = parse_pids },
        { "tid", 't', "TID,...", "only these threads", .parse = parse_tids },
        { "time", 0, "FROM,TO", "only this range, in seconds after the first sample",
          .parse = parse_time },
        { "event", 'e', "NAME", "this event (default: the first that has samples)",
          .text = &arg.filter.event },
        { "base", 0, "FILE", "colour the flame graph by the change from this recording",
          .text = &arg.base },
        { "top", 0, "N", "so many functions in the text; 0 for all (default: 20)",
          .parse = verb_parse_count, .to = &arg.top },
        { "source", .help = "embed the sampled source lines in the page", .flag = &arg.source },
        { 0 },
};

const struct verb verb_report = {
        .name = "report",
        .arguments = "[-i FILE] [--format FORMAT] [-o FILE] [OPTION...]",
        .summary = "Show where a recording's samples are, as text or a flame graph",
        .description =
                "It reads any perf recording, injected or not. A name after -o that ends in .txt,\n"
                ".folded, .html, .svg or .pb.gz chooses the format:\n"
                "  text    the hottest functions with their tiers, and the busiest threads\n"
                "  folded  a line for each stack, for other flame-graph tools\n"
                "  html    a page with a flame graph, a timeline and the code that ran\n"
                "  svg     a flame graph as a picture\n"
                "  pprof   for pprof and the services that read its format\n",
        .examples =
                "  jitdumpctl record -g -- java -jar app.jar && jitdumpctl report\n"
                "  jitdumpctl report -o profile.html\n"
                "  jitdumpctl report -i after.data --base before.data --time 5, -o change.svg\n",
        .options = options,
        .json = true,
        .max_operands = VERB_ANY_OPERANDS,
        .run = report,
};
