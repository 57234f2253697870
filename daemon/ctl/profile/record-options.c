/* SPDX-License-Identifier: MIT */
#include "ctl/profile/record-options.h"

#include <string.h>

#include "ctl/attach/attach-process.h"
#include "ctl/launch/launch.h"

#define DURATION_MIN_S 0.001
#define DURATION_MAX_S 1e6

static struct record_options arg = { .output = "perf.data" };

static int parse_duration(const struct verb_option *option, const char *text)
{
        char *end;
        double seconds = strtod(text, &end);

        if ((*end && strcmp(end, "s") != 0) ||
            !(seconds >= DURATION_MIN_S && seconds <= DURATION_MAX_S))
                return verb_usage_error("--duration takes seconds from %g to %.0f, not '%s'",
                                        DURATION_MIN_S, DURATION_MAX_S, text);
        arg.duration = (uint64_t)(seconds * NS_PER_S);
        return 0;
}

static int note_event(const struct verb_option *option, const char *text)
{
        arg.intel_pt |= strstr(text, "intel_pt") != NULL;
        arg.call_graphs |= strstr(text, "call-graph=") != NULL;
        return 0;
}

static int refuse_several_files(const struct verb_option *option, const char *text)
{
        return verb_usage_error("leave out --%s: record makes one plain file", option->name);
}

const struct verb_option record_option_table[] = {
        { "output", 'o', "FILE", "the recording (default: perf.data)", .text = &arg.output,
          .passed_on = true },
        { "clock", 0, "tsc|monotonic", LAUNCH_HELP_CLOCK, .parse = verb_parse_clock,
          .to = &arg.clock },
        { "statistics", .help = LAUNCH_HELP_STATISTICS, .flag = &arg.statistics },
        { "pid", 'p', "PID", "the process to record", .text = &arg.pids, .flag = &arg.own_target,
          .passed_on = true },
        { "duration", 0, "SECONDS", "how long to record it; Ctrl-C ends it early",
          .parse = parse_duration },

        /* Of perf's, those that matter here. Its letters take values as it says: -g takes none. */
        { "all-cpus", 'a', .flag = &arg.own_target, .passed_on = true },
        { "cpu", 'C', "CPU", .flag = &arg.own_target, .passed_on = true },
        { "tid", 't', "TID", .flag = &arg.own_target, .passed_on = true },
        { "uid", 'u', "USER", .flag = &arg.own_target, .passed_on = true },
        { "call-graph", 'g', "MODE", .flag = &arg.call_graphs, .passed_on = true },
        { "clockid", 'k', "CLOCK", .flag = &arg.own_clock, .passed_on = true },
        { "event", 'e', "EVENT", .parse = note_event, .passed_on = true },
        { "kcore", .parse = refuse_several_files },
        { "switch-output", 0, "[WHEN]", .parse = refuse_several_files },
        { "switch-output-event", 0, "EVENT", .parse = refuse_several_files },
        { "threads", 0, "[SPEC]", .parse = refuse_several_files },
        { "timestamp-filename", .parse = refuse_several_files },

        /* These would otherwise be short for one of the above. */
        { "stat", .passed_on = true },
        { "timestamp", .passed_on = true },
        { 0 },
};

static bool is_pid_list(const char *text)
{
        pid_t pid;

        while ((text = attach_parse_pid(text, &pid)) && *text == ',')
                text++;
        return text && !*text;
}

static const char *find_target_conflict(const struct record_options *options)
{
        if (options->duration == 0) {
                if (options->command && options->command[0])
                        return NULL;
                return options->own_target ? "say how long to record, with --duration SECONDS"
                                           : "no command given; it goes after --";
        }
        if (options->command)
                return "give --duration or a command, not both";
        if (!options->own_target)
                return "--duration needs a process to record; name it with -p PID";
        if (options->pids && !is_pid_list(options->pids))
                return "-p takes a pid, or several with commas";
        if (options->clock != CLOCK_KIND_NONE)
                return "leave out --clock: a running process is captured on the daemon's clock";
        if (options->statistics)
                return "leave out --statistics: a running process gives what it can without it";
        return NULL;
}

static const char *find_conflict(const struct record_options *options)
{
        const char *conflict = find_target_conflict(options);

        if (conflict)
                return conflict;
        if (strcmp(options->output, "-") == 0 || !options->output[0])
                return "-o needs the name of a file";
        if (options->intel_pt && (options->own_clock || options->clock == CLOCK_KIND_MONOTONIC))
                return "leave out -k and --clock monotonic: Intel PT is timed by the TSC";
        return NULL;
}

int record_options_finish(char **words, struct record_options *ret_options)
{
        size_t n = 0;

        while (words[n] && strcmp(words[n], "--") != 0)
                n++;
        *ret_options = arg;
        ret_options->perf_words = words;
        ret_options->n_perf_words = n;
        ret_options->command = words[n] ? words + n + 1 : NULL;

        const char *conflict = find_conflict(ret_options);
        return conflict ? verb_usage_error("%s", conflict) : 0;
}
