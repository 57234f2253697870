/* SPDX-License-Identifier: MIT */
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/attach/attach-process.h"
#include "ctl/cli/control.h"
#include "ctl/cli/verb.h"
#include "ctl/launch/launch.h"
#include "ctl/profile/naming.h"
#include "ctl/profile/perf.h"

/* A directory beside the output, for perf's own file. */
struct workspace {
        char *directory;
        char *recorded;
};

static int workspace_init(struct workspace *workspace, const char *output)
{
        CLEANUP(freep) char *directory = text_format("%s.XXXXXX", output);
        struct stat status;

        if (stat(output, &status) == 0 && !S_ISREG(status.st_mode))
                return log_errno(-EINVAL, "%s is not a regular file; choose another with -o",
                                 output);

        child_hold_signals();
        if (!directory || !mkdtemp(directory))
                return log_errno(negative_errno(), "cannot write %s: %m; choose another with -o",
                                 output);

        /* perf prints this name, and its --quiet would hide its warnings too. */
        workspace->recorded = text_format("%s/temporary", directory);
        workspace->directory = STEAL(directory);
        return workspace->recorded ? 0 : log_errno(-ENOMEM, "%m");
}

static void workspace_deinit(struct workspace *workspace)
{
        if (workspace->directory)
                io_remove_tree(workspace->directory);
        free(workspace->directory);
        free(workspace->recorded);
}

/* Like perf, keeps the previous recording as NAME.old. */
static int set_aside(const char *name)
{
        CLEANUP(freep) char *old = text_format("%s.old", name);

        if (!old || (rename(name, old) < 0 && errno != ENOENT))
                return log_errno(negative_errno(), "cannot write %s: %m", name);
        return 0;
}

static int name_code(const struct workspace *workspace, const char *output)
{
        CLEANUP(inject_report_deinit) struct inject_report report = { 0 };

        int r = set_aside(output)
                        ?: naming_inject((struct inject_options){ .input = workspace->recorded,
                                                                  .output = output },
                                         &report);
        if (r == 0) {
                naming_log(&report);
                log_info("the recording is ready: perf report -i %s", output);
                return 0;
        }

        CLEANUP(freep) char *raw = text_format("%s.raw", output);
        if (raw && set_aside(raw) == 0 && rename(workspace->recorded, raw) == 0)
                log_info("the recording is kept, without names for JIT code, as %s", raw);
        return r;
}

static enum clock_kind choose_clock(const struct record_options *options, const json_object *status)
{
        if (options->intel_pt)
                return CLOCK_KIND_COUNTER;
        return options->clock ?: launch_inherited_clock() ?: control_clock(status);
}

/* Any clock would do, but these two relate to the dumps exactly. */
static bool wants_monotonic(const struct record_options *options, enum clock_kind clock,
                            bool converts_tsc)
{
        return !options->own_clock && !(clock == CLOCK_KIND_COUNTER && converts_tsc);
}

static void warn_of_unattached(const struct record_options *options)
{
        pid_t pid;

        for (const char *rest = options->pids; rest && (rest = attach_parse_pid(rest, &pid));
             rest += *rest == ',')
                if (attach_is_needed(pid))
                        log_warning("process %d is not captured, so its JIT code will have no "
                                    "names; to attach to it, give a duration in place of the "
                                    "command: jitdumpctl record -p %d --duration 10",
                                    pid, pid);
}

/* Sets `status` if the command was tried. When it returns, the dumps are whole. */
static int record_command(const struct record_options *options, bool converts_tsc, const char *path,
                          int *status)
{
        CLEANUP(launch_deinit) struct launch launch = { 0 };
        CLEANUP(perf_deinit) struct perf perf = { .lifeline = -1 };

        int r = launch_init(&launch);
        if (r < 0)
                return r;

        warn_of_unattached(options);

        enum clock_kind clock = choose_clock(options, launch.status);
        bool monotonic = wants_monotonic(options, clock, converts_tsc);

        r = launch_prepare(&launch, options->command, clock, options->call_graphs);
        if (r == 0)
                r = perf_start(&perf, options, monotonic, launch.command.pid, path);
        if (r < 0)
                return r;

        return launch_run(&launch, status) ? perf_finish(&perf) : -ENOEXEC;
}

/* One that has no way in gets a warning, as its other code is still worth a profile. */
static int attach_all(const struct record_options *options, const char *daemon_socket)
{
        pid_t pid;

        for (const char *rest = options->pids; rest && (rest = attach_parse_pid(rest, &pid));
             rest += *rest == ',') {
                struct attach_result result;

                int r = attach_process(pid, daemon_socket, LOG_WARNING, &result);
                if (r == -ENOTTY)
                        continue;
                if (r < 0)
                        return r;
                if (result.stays)
                        log_info("attached to process %d; stays loaded: %s", pid, result.stays);
                if (result.stack_warning && options->call_graphs)
                        log_warning("%s", result.stack_warning);
        }
        return 0;
}

/* Attaching comes first, so that sending the earlier code is no part of the profile. */
static int record_running(const struct record_options *options, bool converts_tsc, const char *path)
{
        CLEANUP(launch_deinit) struct launch launch = { 0 };
        CLEANUP(perf_deinit) struct perf perf = { .lifeline = -1 };

        int r = launch_init(&launch) ?: attach_all(options, json_text(launch.status, "socket"));
        if (r < 0)
                return r;

        enum clock_kind clock =
                options->intel_pt ? CLOCK_KIND_COUNTER : control_clock(launch.status);
        r = perf_start(&perf, options, wants_monotonic(options, clock, converts_tsc), 0, path);
        if (r < 0)
                return r;

        log_info("recording for %g s; Ctrl-C ends it early", (double)options->duration / NS_PER_S);
        r = perf_await(&perf, options->duration) ?: perf_finish(&perf);
        (void)control_await_stored();
        return r;
}

/* Returns a status as waitpid() gives it. */
static int record(const struct record_options *options)
{
        CLEANUP(workspace_deinit) struct workspace workspace = { 0 };
        bool converts_tsc = false;
        int status = 0;

        int r = perf_check(options, &converts_tsc);
        if (r == 0)
                r = workspace_init(&workspace, options->output);
        if (r == 0)
                r = options->command
                            ? record_command(options, converts_tsc, workspace.recorded, &status)
                            : record_running(options, converts_tsc, workspace.recorded);
        if (r == 0)
                r = name_code(&workspace, options->output);
        return r < 0 && status == 0 ? W_EXITCODE(EXIT_FAILURE, 0) : status;
}

static int record_main(char **words, bool json)
{
        struct record_options options;

        int r = record_options_finish(words, &options);
        if (r != 0)
                return r;
        if (options.statistics && launch_ask_statistics() < 0)
                return EXIT_FAILURE;
        return child_pass_on(record(&options));
}

const struct verb verb_record = {
        .name = "record",
        .arguments = "[-o FILE] [--clock CLOCK] [--statistics] [PERF-OPTION...] -- COMMAND...",
        .summary = "Profile a command with perf, with names for its JIT code",
        .description =
                "Like 'jitdumpctl run', under 'perf record' with the clock flags that fit.\n"
                "Other options go to perf. The exit status is the command's.\n\n"
                "With -p PID and --duration in place of the command, it records a process that\n"
                "already runs, and first attaches to a JVM or .NET as 'jitdumpctl attach' does.\n",
        .examples = "  jitdumpctl record -- java -jar app.jar && perf report\n"
                    "  jitdumpctl record -o app.data -g -F 999 -- ./gradlew --no-daemon test\n"
                    "  jitdumpctl record -g -p 4242 --duration 10\n"
                    "  jitdumpctl record -e intel_pt//u -- ./my-jit\n",
        .options = record_option_table,
        .max_operands = VERB_ANY_OPERANDS,
        .passed_letters = RECORD_PERF_LETTERS,
        .run = record_main,
};
