/* SPDX-License-Identifier: MIT */
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/attach/attempts.h"
#include "ctl/cli/control.h"
#include "ctl/cli/verb.h"
#include "ctl/launch/environment.h"
#include "ctl/launch/launch.h"
#include "ctl/maps/followers.h"
#include "ctl/process/target.h"
#include "ctl/profile/naming.h"
#include "ctl/profile/perf.h"
#include "ctl/profile/workspace.h"

#define DURATION_MAX_S 1000000

static struct {
        const char *output;
        char **command;    /* NULL with a duration */
        uint64_t duration; /* in nanoseconds, or 0 */
        bool bad_pids;
        bool all_cpus, by_user, attach;
        bool exact_code, no_exact_code;
        bool no_cache;
        bool no_descendants;
        struct tree pids;      /* that -p names */
        struct tree processes; /* that -p or -t names, or names a thread of */
        struct roster roster;
        struct attempts attempts;
        struct setup setup;
        struct perf_options perf;
} arg = { .output = "perf.data", .perf.roster = &arg.roster };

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

/* Allocates nothing, since the failure may be a lack of memory. */
static void keep_raw(void *userdata)
{
        const struct workspace *workspace = userdata;
        const char *raw = TEXT_PRINT(PATH_MAX + 8, "%s.raw", arg.output);

        if (access(workspace->recording, F_OK) < 0)
                workspace_remove(workspace);
        else
                log_info("the recording is kept, without names for JIT code, as %s",
                         workspace_move_out(workspace, raw) == 0 ? raw : workspace->recording);
}

static int name_code(struct workspace *workspace)
{
        CLEANUP(inject_report_deinit) struct inject_report report = { 0 };
        struct inject_options injection = { .input = workspace->recording,
                                            .output = arg.output,
                                            .unwind = perf_copies_stacks(&arg.perf) };

        /* perf follows later threads only together with later children. */
        if (arg.no_descendants)
                injection.only_pids = &arg.processes.set;

        int r = workspace_set_aside(arg.output) ?: naming_inject(injection, &report);
        if (r < 0) {
                keep_raw(workspace);
                return r;
        }
        workspace_remove(workspace);
        if (!arg.no_cache)
                naming_cache(&report);

        struct unnamed_context unnamed = { &arg.pids, &arg.attempts,
                                           perf_copies_stacks(&arg.perf) };
        naming_log(&report, arg.output, arg.perf.own_target ? &unnamed : NULL);
        return 0;
}

static enum clock_kind choose_clock(const json_object *status)
{
        enum clock_kind asked =
                arg.command ? arg.setup.clock ?: environment_clock() : CLOCK_KIND_NONE;

        return arg.perf.intel_pt ? CLOCK_KIND_COUNTER : asked ?: control_clock(status);
}

static void warn_of_unattached(void)
{
        for (size_t i = 0; i < arg.roster.members.n_pids; i++) {
                pid_t pid = arg.roster.members.pids[i];

                if (attach_is_needed(pid))
                        log_warning("process %d is not captured, so its JIT code will have no "
                                    "names; to attach to it, give a duration in place of the "
                                    "command: jitdumpctl record %s-p %d --duration 10",
                                    pid, perf_copies_stacks(&arg.perf) ? "-g " : "", pid);
        }
}

static void log_attached(pid_t pid, const struct attach_result *result)
{
        static const char *last_warning;

        if (result->stays)
                log_info("attached to process %d; stays loaded: %s", pid, result->stays);
        if (result->stack_warning && result->stack_warning != last_warning && arg.perf.call_graphs)
                log_message(perf_copies_stacks(&arg.perf) ? LOG_INFO : LOG_WARNING, "%s",
                            last_warning = result->stack_warning);
}

/* One that has no way in gets a warning, as its other code is still worth a profile. */
static int attach_named(const char *daemon_socket)
{
        for (size_t i = 0; i < arg.roster.n_named; i++) {
                pid_t pid = arg.roster.members.pids[i];
                struct attach_result result;
                struct recognition found;

                if (!arg.no_descendants && recognize_process(pid, &found) == 0 &&
                    recognize_is_master(pid, &found))
                        continue;

                int r = attach_process(pid, daemon_socket, perf_copies_stacks(&arg.perf),
                                       LOG_WARNING, &result);
                if (r == 0)
                        log_attached(pid, &result);
                else if (r != -ENOTTY)
                        return r;
        }
        return 0;
}

/* The whole machine, or the descendants. The failure of one is no reason to give up. */
static int attach_others(const char *daemon_socket)
{
        const struct tree *members = &arg.roster.members;
        bool call_stacks = perf_copies_stacks(&arg.perf);
        int r = 0;

        if (arg.attach)
                r = attempts_make_all(&arg.attempts, daemon_socket, call_stacks);
        else if (!arg.command && members->n_pids > arg.roster.n_named)
                r = attempts_make(&arg.attempts, members->pids + arg.roster.n_named,
                                  members->n_pids - arg.roster.n_named, daemon_socket, call_stacks);

        for (size_t i = 0; i < arg.attempts.n_all; i++) {
                const struct attempt *it = &arg.attempts.all[i];

                log_attached(it->pid, &it->result);
                if (it->outcome <= ATTEMPT_SKIPPED)
                        log_warning("%s", it->message);
                else if (it->message[0])
                        log_info("%s", it->message);
        }
        return r;
}

/* perf, the observer and the followers hold several for each worker. Returns the old limit. */
static struct rlimit raise_descriptor_limit(void)
{
        struct rlimit limit;

        getrlimit(RLIMIT_NOFILE, &limit);
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
        return limit;
}

static int prepare_command(struct launch *launch, const struct rlimit *descriptors)
{
        int r = launch_prepare(launch, arg.command, arg.setup);

        if (r == 0 && prlimit(launch->command.pid, RLIMIT_NOFILE, descriptors, NULL) < 0)
                return log_errno(negative_errno(), "cannot give %s its limit on descriptors: %m",
                                 arg.command[0]);
        return r;
}

static int observe(struct launch *launch)
{
        CLEANUP(tree_deinit) struct tree watched = { 0 };

        if (arg.no_exact_code || !(arg.exact_code || arg.perf.intel_pt) ||
            (arg.processes.n_pids == 0 && !arg.command))
                return 0;

        for (size_t i = 0; i < arg.processes.n_pids; i++)
                tree_add(&watched, arg.processes.pids[i]);
        roster_add_new(&arg.roster);
        for (size_t i = arg.roster.n_named; i < arg.roster.members.n_pids; i++)
                tree_add(&watched, arg.roster.members.pids[i]);

        struct observer_scope scope = { watched.pids, watched.n_pids,
                                        .n_optional = watched.n_pids - arg.processes.n_pids,
                                        .no_descendants = arg.no_descendants };
        return launch_observe(launch, scope, arg.setup.clock);
}

/*
 * Fails only if nothing was recorded. `status` is the command's, or else tells whether perf did
 * well. When it returns, the dumps are whole.
 */
static int record_to(const char *path, bool converts_tsc, int *status, int *ret_hold)
{
        CLEANUP(launch_deinit) struct launch launch = { 0 };
        CLEANUP(perf_deinit) struct perf perf = { .lifeline = -1 };
        CLEANUP(followers_deinit) struct followers maps = { 0 };

        int r = launch_init(&launch, arg.command != NULL);
        if (r < 0)
                return r;
        *ret_hold = control_hold();

        /* Any clock would do for perf, but these two relate to the dumps exactly. */
        arg.setup.clock = choose_clock(launch.status);
        bool monotonic =
                !arg.perf.own_clock && !(arg.setup.clock == CLOCK_KIND_COUNTER && converts_tsc);

        struct rlimit descriptors = raise_descriptor_limit();
        if (!arg.bad_pids)
                roster_init(&arg.roster, arg.pids.pids, arg.pids.n_pids, !arg.no_descendants);
        if (arg.processes.n_pids > 0 || (arg.all_cpus && !arg.by_user))
                followers_init(&maps, arg.processes.n_pids > 0 ? &arg.processes : NULL,
                               !arg.no_descendants);

        /* Attaching comes first, so that sending the earlier code is no part of the profile. */
        const char *daemon_socket = json_text(launch.status, "socket");
        if (arg.command)
                warn_of_unattached();
        else
                r = attach_named(daemon_socket);
        r = r ?: attach_others(daemon_socket);
        if (r == 0 && arg.command)
                r = prepare_command(&launch, &descriptors);
        followers_start(&maps);
        if (r == 0)
                r = observe(&launch)
                            ?: perf_start(&perf, &arg.perf, monotonic, launch.command.pid, path);
        if (r < 0)
                return r;
        if (arg.command && !launch_run(&launch, status))
                return -ENOEXEC;
        if (!arg.command) {
                log_info("recording for %g s; Ctrl-C ends it early",
                         (double)arg.duration / NS_PER_S);
                r = perf_await(&perf, arg.duration);
        }

        if ((perf_finish(&perf) < 0 || r < 0) && *status == 0)
                *status = W_EXITCODE(EXIT_FAILURE, 0);
        followers_deinit(&maps);
        launch_settle(&launch);
        return 0;
}

/* Returns a status as waitpid() gives it. */
static int record(void)
{
        CLEANUP(closep) int hold = -1;
        bool converts_tsc = false;
        int status = 0;

        CLEANUP(workspace_deinit) struct workspace workspace = { .lock = -1 };

        int r = perf_check(arg.perf.intel_pt, &converts_tsc)
                        ?: workspace_init(&workspace, arg.output);
        if (r < 0)
                return W_EXITCODE(EXIT_FAILURE, 0);

        ON_OUT_OF_MEMORY(keep_raw, &workspace);
        r = record_to(workspace.recording, converts_tsc, &status, &hold);
        if (r < 0)
                workspace_remove(&workspace);
        else
                r = name_code(&workspace);
        return r < 0 && status == 0 ? W_EXITCODE(EXIT_FAILURE, 0) : status;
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
        return conflict ? verb_usage_error("%s", conflict) : child_pass_on(record());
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
