/* SPDX-License-Identifier: MIT */
#include <string.h>

#include "base/proc.h"
#include "base/text.h"
#include "ctl/cli/verb.h"
#include "ctl/launch/launch.h"
#include "ctl/process/target.h"
#include "ctl/profile/perf.h"
#include "ctl/profile/session.h"

#define DURATION_MAX_S 1000000

static struct session arg = { .output = "perf.data", .perf.roster = &arg.roster };

static int parse_duration(const struct verb_option *option, const char *text)
{
        const char *rest = text;

        if (!text_take_seconds(&rest, &arg.duration) || (*rest && strcmp(rest, "s") != 0) ||
            arg.duration < NS_PER_MS || arg.duration > DURATION_MAX_S * NS_PER_S)
                return verb_usage_error("--duration takes seconds from 0.001 to %d, not '%s'",
                                        DURATION_MAX_S, text);
        return 0;
}

/* Several options add up. With a command, what is wrong with them is for perf to say. */
static int parse_pids(const struct verb_option *option, const char *text)
{
        struct proc_status status;
        pid_t pid;

        for (; (text = target_parse_pid(text, &pid)); text++) {
                if (option->letter == 'p')
                        tree_add(&arg.pids, pid);
                tree_add(&arg.processes,
                         proc_read_status(pid, &status) == 0 ? status.process : pid);
                if (*text != ',')
                        break;
        }
        arg.bad_pids |= !text || *text;
        return 0;
}

static int note_flag(const struct verb_option *option, const char *text)
{
        *(bool *)option->to = true;
        return 0;
}

static int note_event(const struct verb_option *option, const char *text)
{
        perf_note_events(&arg.perf, text);
        return 0;
}

/* -g takes no mode. */
static int note_call_graph(const struct verb_option *option, const char *text)
{
        arg.perf.call_graphs = true;
        arg.perf.own_call_graph |= text != NULL;
        return 0;
}

static int note_filter(const struct verb_option *option, const char *text)
{
        perf_note_filter(&arg.perf, text);
        return 0;
}

static int refuse_kcore(const struct verb_option *option, const char *text)
{
        return verb_usage_error("leave out --kcore: record makes one plain file; 'perf "
                                "buildid-cache --kcore /proc/kcore' keeps the kernel's code");
}

static int refuse_no_times(const struct verb_option *option, const char *text)
{
        return verb_usage_error("leave out --%s: only times tell which JIT code ran", option->name);
}

static int refuse_several_files(const struct verb_option *option, const char *text)
{
        return verb_usage_error("leave out --%s: record makes one plain file", option->name);
}

static const struct verb_option options[] = {
        { "output", 'o', "FILE", "the recording (default: perf.data)", .text = &arg.output,
          .passed_on = true },
        { "clock", 0, "tsc|monotonic", LAUNCH_HELP_CLOCK, .parse = verb_parse_clock,
          .to = &arg.setup.clock },
        { "statistics", .help = LAUNCH_HELP_STATISTICS, .flag = &arg.setup.statistics },
        { "exact-code", .help = LAUNCH_HELP_EXACT_CODE, .flag = &arg.exact_code },
        { "no-exact-code", .help = "do not, although an intel_pt event implies it",
          .flag = &arg.no_exact_code },
        { "pid", 'p', "PID", "the process to record, with its descendants", .parse = parse_pids,
          .flag = &arg.perf.own_target, .passed_on = true },
        { "no-descendants", .help = "record that process alone", .flag = &arg.no_descendants },
        { "attach", .help = "with -a, first attach to every JVM and .NET process that you may",
          .flag = &arg.attach },
        { "duration", 0, "SECONDS", "how long to record it; Ctrl-C ends it early",
          .parse = parse_duration },

        /* Of perf's, those that matter here. Its letters take values as it says: -g takes none. */
        { "all-cpus", 'a', .flag = &arg.perf.own_target, .parse = note_flag, .to = &arg.all_cpus,
          .passed_on = true },
        { "cpu", 'C', "CPU", .flag = &arg.perf.own_target, .passed_on = true },
        { "tid", 't', "TID", .parse = parse_pids, .flag = &arg.perf.own_target, .passed_on = true },
        { "uid", 'u', "USER", .flag = &arg.perf.own_target, .parse = note_flag, .to = &arg.by_user,
          .passed_on = true },
        { "call-graph", 'g', "MODE", .parse = note_call_graph, .passed_on = true },
        { "count", 'c', "PERIOD", .flag = &arg.perf.own_rate, .passed_on = true },
        { "freq", 'F', "HZ", .flag = &arg.perf.own_rate, .passed_on = true },
        { "mmap-pages", 'm', "PAGES", .flag = &arg.perf.own_buffers, .passed_on = true },
        { "clockid", 'k', "CLOCK", .flag = &arg.perf.own_clock, .passed_on = true },
        { "event", 'e', "EVENT", .parse = note_event, .passed_on = true },
        { "filter", 0, "FILTER", .parse = note_filter, .passed_on = true },
        { "per-thread", .flag = &arg.perf.per_thread, .passed_on = true },
        { "no-inherit", 'i', .flag = &arg.perf.no_inherit, .passed_on = true },
        { "snapshot", 'S', "[OPTIONS]", .flag = &arg.perf.snapshots, .passed_on = true },
        { "no-buildid", 'B', .flag = &arg.no_cache, .passed_on = true },
        { "no-buildid-cache", 'N', .flag = &arg.no_cache, .passed_on = true },
        { "kcore", .parse = refuse_kcore },
        { "no-timestamp", .parse = refuse_no_times },
        { "switch-output", 0, "[WHEN]", .parse = refuse_several_files },
        { "switch-output-event", 0, "EVENT", .parse = refuse_several_files },
        { "threads", 0, "[SPEC]", .parse = refuse_several_files },
        { "timestamp-filename", .parse = refuse_several_files },

        /* These would otherwise be short for one of the above. */
        { "stat", .passed_on = true },
        { "timestamp", .passed_on = true },
        { 0 },
};

static const char *find_conflict(void)
{
        if (arg.duration == 0 && (!arg.command || !arg.command[0]))
                return arg.perf.own_target ? "say how long to record, with --duration SECONDS"
                                           : "no command given; it goes after --";
        if (arg.duration > 0) {
                if (arg.command)
                        return "give --duration or a command, not both";
                if (!arg.perf.own_target)
                        return "--duration needs a process to record; name it with -p PID";
                if (arg.bad_pids)
                        return "-p takes a pid, or several with commas";
                if (arg.exact_code && arg.processes.n_pids == 0)
                        return "--exact-code needs a process to watch; name it with -p PID";
                if (arg.setup.clock != CLOCK_KIND_NONE)
                        return "leave out --clock: a running process is captured on the daemon's "
                               "clock";
                if (arg.setup.statistics)
                        return "leave out --statistics: a running process gives what it can "
                               "without it";
        }
        /* perf lets each of those override -a. */
        if (arg.attach && (!arg.all_cpus || arg.by_user || arg.processes.n_pids > 0))
                return "--attach is for the whole machine: give it with -a, and without -p, -t or "
                       "-u";
        if (arg.no_descendants && arg.pids.n_pids == 0)
                return "--no-descendants needs a process; name it with -p PID";
        if (arg.no_descendants && arg.perf.intel_pt && !arg.perf.no_inherit && !arg.perf.per_thread)
                return "later children cannot be taken out of a hardware trace; add --no-inherit, "
                       "which leaves out later threads too";
        if (strcmp(arg.output, "-") == 0 || !arg.output[0])
                return "-o needs the name of a file";
        if (arg.perf.intel_pt && (arg.perf.own_clock || arg.setup.clock == CLOCK_KIND_MONOTONIC))
                return "leave out -k and --clock monotonic: Intel PT is timed by the TSC";
        if (arg.perf.timeless)
                return "leave out tsc=0: perf would decode all of the trace with the last code "
                       "that each address had";
        return NULL;
}

static int record_main(char **words, bool json)
{
        size_t n = 0;

        while (words[n] && strcmp(words[n], "--") != 0)
                n++;
        arg.perf.words = words;
        arg.perf.n_words = n;
        arg.command = words[n] ? words + n + 1 : NULL;
        arg.setup.call_stacks = arg.perf.call_graphs;

        const char *conflict = find_conflict();
        return conflict ? verb_usage_error("%s", conflict) : child_pass_on(session_run(&arg));
}

const struct verb verb_record = {
        .name = "record",
        .arguments = "[-o FILE] [OPTION...] [PERF-OPTION...] -- COMMAND...",
        .summary = "Profile a command with perf, with names for its JIT code",
        .description =
                "Like 'jitdumpctl run', under 'perf record' with the clock flags that fit.\n"
                "Other options go to perf. The exit status is the command's. -g gives whole\n"
                "call stacks for any runtime, 499 times a second unless -F says otherwise.\n\n"
                "With -p PID and --duration in place of the command, it records a process that\n"
                "already runs and its descendants. It first attaches to each JVM or .NET among\n"
                "them, as 'jitdumpctl attach' does.\n",
        .examples = "  jitdumpctl record -- java -jar app.jar && jitdumpctl report\n"
                    "  jitdumpctl record -o app.data -g -F 999 -- ./gradlew --no-daemon test\n"
                    "  jitdumpctl record -g -p 4242 --duration 10\n"
                    "  sudo jitdumpctl record -g -a --attach --duration 10\n"
                    "  jitdumpctl record -e intel_pt//u -- ./my-jit\n",
        .options = options,
        .max_operands = VERB_ANY_OPERANDS,
        .passed_letters = PERF_RECORD_LETTERS,
        .run = record_main,
};
