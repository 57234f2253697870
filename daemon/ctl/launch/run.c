/* SPDX-License-Identifier: MIT */
#include <sys/wait.h>

#include "ctl/cli/verb.h"
#include "ctl/launch/environment.h"
#include "ctl/launch/launch.h"

static struct setup setup;
static bool print_env, exact_code, no_exact_code;

static const struct verb_option options[] = {
        { "clock", 0, "tsc|monotonic", LAUNCH_HELP_CLOCK, .parse = verb_parse_clock,
          .to = &setup.clock },
        { "call-stacks", .help = "switch on what whole call stacks need, as 'record -g' does",
          .flag = &setup.call_stacks },
        { "exact-code", .help = LAUNCH_HELP_EXACT_CODE, .flag = &exact_code },
        { "no-exact-code", .help = "do not, whatever else is given", .flag = &no_exact_code },
        { "statistics", .help = LAUNCH_HELP_STATISTICS, .flag = &setup.statistics },
        { "print-env", .help = "print the set-up, for a unit file or a container",
          .flag = &print_env },
        { 0 },
};

/* Returns a status as waitpid() gives it. */
static int run(char *const *command)
{
        CLEANUP(launch_deinit) struct launch launch = { 0 };
        int status = W_EXITCODE(EXIT_FAILURE, 0);

        int r = launch_init(&launch, true) ?: launch_prepare(&launch, command, setup);
        if (r == 0 && exact_code)
                r = launch_observe(&launch, (struct observer_scope){ 0 }, environment_clock());
        if (r == 0 && launch_run(&launch, &status))
                launch_settle(&launch);
        return status;
}

static int run_main(char **command, bool json)
{
        exact_code &= !no_exact_code;
        if (print_env && exact_code)
                return verb_usage_error(
                        "--exact-code needs jitdumpctl to stay, so --print-env cannot set it up; "
                        "use 'jitdumpctl record --exact-code -p PID'");
        if (print_env && command[0])
                return verb_usage_error("--print-env takes no command, but got '%s'", command[0]);
        if (print_env)
                return environment_print(setup, json);
        if (json)
                return verb_usage_error("--json needs --print-env");
        if (!command[0])
                return verb_usage_error("no command given");
        return child_pass_on(run(command));
}

const struct verb verb_run = {
        .name = "run",
        .arguments = "[OPTION...] {-- COMMAND... | --print-env [--json]}",
        .summary = "Run a command, and capture its JIT code and that of its children",
        .description = "Uses the daemon that is running, or starts one for the command. The exit\n"
                       "status is the command's.\n",
        .examples = "  jitdumpctl run -- java -jar app.jar\n"
                    "  jitdumpctl run --clock tsc -- ./my-jit\n"
                    "  jitdumpctl run --print-env > jitdump.env\n",
        .options = options,
        .json = true,
        .max_operands = VERB_ANY_OPERANDS,
        .options_first = true,
        .run = run_main,
};
