/* SPDX-License-Identifier: MIT */
#include "base/log.h"
#include "base/newfile.h"
#include "base/text.h"
#include "ctl/cli/verb.h"
#include "ctl/files/export-follow.h"
#include "ctl/query/captures.h"
#include "ctl/query/instant.h"
#include "store/excerpt.h"
#include "store/instants.h"
#include "store/statedir.h"

/* An instant that was not given is INSTANT_LATEST. */
static struct {
        const char *output; /* NULL for standard output */
        bool perf_map;
        bool live;
        bool follow;
        enum clock_kind clock;
        struct instant from, to, time;
} arg;

static bool is_given(const struct instant *instant)
{
        return instant->kind != INSTANT_LATEST;
}

static int resolve_window(const struct history *history, uint64_t *ret_from, uint64_t *ret_to)
{
        int r = 0;

        *ret_from = 0;
        *ret_to = TIME_NEVER;
        if (arg.live) {
                if (is_given(&arg.time))
                        r = instant_resolve_whole(&arg.time, history, ret_from);
                else if (history_coverage_time(history, ret_from) < 0)
                        r = log_errno(-ENOMEM, "cannot read %s: %m", history->path);
                *ret_to = *ret_from;
                return r;
        }

        if (is_given(&arg.from))
                r = instant_resolve(&arg.from, history, ret_from);
        if (r == 0 && is_given(&arg.to))
                r = instant_resolve_whole(&arg.to, history, ret_to);
        if (r == 0 && *ret_from > *ret_to)
                return log_errno(-EINVAL, "--from is later than --to");
        if (r == 0 && *ret_from < history->meta.since) {
                log_warning("%s has dropped its history from before %s, so the export begins there",
                            history->path, instant_text(history, history->meta.since).text);
                *ret_from = history->meta.since;
        }
        return r;
}

static int write_excerpt(const struct history *history, FILE *stream)
{
        enum clock_kind timeline = history->identity.timeline;
        enum clock_kind clock = arg.clock ?: history->meta.dump_clock ?: timeline;
        uint64_t from, to;

        if (history->provenance.imported == IMPORT_PERF_MAP && !arg.perf_map)
                return log_errno(-ENODATA,
                                 "%s was made from a perf map, and lacks the code and the times "
                                 "that a jitdump needs; use --format perf-map",
                                 history->path);
        if (!clock_map_relates(&history->meta.clocks, timeline, clock))
                return log_errno(-EDOM, "%s does not tell how %s relates to its clock, %s",
                                 history->path, clock_kind_name(clock), clock_kind_name(timeline));

        int r = resolve_window(history, &from, &to);
        if (r < 0)
                return r;

        r = arg.perf_map ? excerpt_write_perf_map(history, from, stream)
                         : excerpt_write_dump(history, from, to, clock, stream);
        if (r < 0)
                return log_errno(r, "cannot export %s to %s: %m", history->path,
                                 arg.output ?: "standard output");
        return 0;
}

static bool would_replace_capture(const char *output, const struct history *history)
{
        CLEANUP(freep) char *sidecar = text_format("%s/" STATEDIR_SIDECAR, history->path);

        return (history->dump_path && new_file_would_replace(output, history->dump_path)) ||
               (sidecar && new_file_would_replace(output, sidecar));
}

static int export_capture(const char *capture)
{
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(new_file_deinit) struct new_file file = { 0 };

        int r = capture_open_part(capture, arg.live ? instant_scope(&arg.time) : HISTORY_WHOLE,
                                  &history);
        if (r != 0)
                return r;
        if (losses_any(&history->meta.losses))
                log_warning("records were lost, or may have been; see 'jitdumpctl info'");
        if (history->parent_missing)
                log_warning("the code inherited from %s is unreadable", history->meta.parent);

        if (!arg.output)
                return write_excerpt(history, stdout);
        if (would_replace_capture(arg.output, history))
                return log_errno(-EINVAL, "will not replace %s, which is the input", arg.output);

        r = new_file_init_output(&file, arg.output);
        if (r == 0)
                r = write_excerpt(history, file.stream);
        return r < 0 ? r : new_file_commit_output(&file);
}

static const char *find_conflict(void)
{
        if (arg.follow && (!arg.perf_map || !arg.output))
                return "--follow needs --format perf-map and -o FILE";
        if (arg.follow && is_given(&arg.time))
                return "--follow is for the current code, so --time does not apply";
        if (arg.live && (is_given(&arg.from) || is_given(&arg.to)))
                return "--from and --to give a window, but --live, --time and a perf map are for "
                       "one instant";
        if (arg.perf_map && arg.clock)
                return "a perf map has no times, so --clock does not apply";
        if (!arg.perf_map && !arg.output && isatty(STDOUT_FILENO))
                return "will not write a jitdump to a terminal; use -o FILE";
        return NULL;
}

static int parse_format(const struct verb_option *option, const char *text)
{
        bool *perf_map = option->to;

        *perf_map = strcmp(text, "perf-map") == 0;
        if (!*perf_map && strcmp(text, "jitdump") != 0)
                return verb_bad_value(option, text, "jitdump or perf-map");
        return 0;
}

static const struct verb_option options[] = {
        { "output", 'o', "FILE", "write there, and not to standard output", .text = &arg.output },
        { "format", 0, "jitdump|perf-map", "by default a jitdump; a map is of live code",
          .parse = parse_format, .to = &arg.perf_map },
        { "clock", 0, "tsc|monotonic", "of the jitdump; by default the capture's",
          .parse = verb_parse_clock, .to = &arg.clock },
        { "from", 0, "T", "leave out the code that was gone by then", .parse = instant_parse_option,
          .to = &arg.from },
        { "to", 0, "T", "leave out the code that came later", .parse = instant_parse_option,
          .to = &arg.to },
        { "live", .help = "only the code that is live now, or was at the end", .flag = &arg.live },
        { "time", 0, "T", "only the code that was live then", .parse = instant_parse_option,
          .to = &arg.time },
        { "follow", .help = "keep a perf map up to date, until the process ends",
          .flag = &arg.follow },
        { 0 },
};

static int export_main(char **operands, bool json)
{
        arg.live |= arg.perf_map || is_given(&arg.time);
        if (arg.output && strcmp(arg.output, "-") == 0)
                arg.output = NULL;

        const char *conflict = find_conflict();
        if (conflict)
                return verb_usage_error("%s", conflict);
        return arg.follow ? export_follow(operands[0], arg.output) : export_capture(operands[0]);
}

const struct verb verb_export = {
        .name = "export",
        .arguments = "[OPTION...] CAPTURE",
        .summary = "Write a capture as a jitdump or a perf map, for other tools",
        .description = CAPTURE_HELP INSTANT_HELP,
        .examples = "  jitdumpctl export 4242 --clock monotonic -o jit-4242.dump\n"
                    "  jitdumpctl export 4242 --format perf-map --follow -o /tmp/perf-4242.map\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = export_main,
};
