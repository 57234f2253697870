/* SPDX-License-Identifier: MIT */
#include <sys/wait.h>

#include "ctl/cli/verb.h"
#include "ctl/launch/environment.h"
#include "ctl/launch/launch.h"

/* Returns a status as waitpid() gives it. */
static int run(char *const *command, enum clock_kind clock)
{
        CLEANUP(launch_deinit) struct launch launch = { 0 };
        int status = W_EXITCODE(EXIT_FAILURE, 0);

        if (launch_init(&launch) == 0 && launch_prepare(&launch, command, clock, false) == 0)
                launch_run(&launch, &status);
        return status;
}

static int run_main(int argc, char **argv)
{
        static const struct option options[] = {
                { "clock", required_argument, NULL, 'c' }, { "statistics", no_argument, NULL, 's' },
                { "print-env", no_argument, NULL, 'e' },   { "json", no_argument, NULL, 'j' },
                { "help", no_argument, NULL, 'h' },        { 0 },
        };
        enum clock_kind clock = CLOCK_KIND_NONE;
        bool print = false, json = false, statistics = false;

        for (int option; (option = getopt_long(argc, argv, "+:h", options, NULL)) >= 0;) {
                if (option == 'e')
                        print = true;
                else if (option == 'j')
                        json = true;
                else if (option == 's')
                        statistics = true;
                else if (option != 'c')
                        return verb_other_option(&verb_run, option, argv);
                else if ((clock = launch_parse_clock(optarg)) == CLOCK_KIND_NONE)
                        return verb_usage_error(&verb_run, LAUNCH_BAD_CLOCK, optarg);
        }
        if (print && optind < argc)
                return verb_usage_error(&verb_run, "--print-env takes no command, but got '%s'",
                                        argv[optind]);
        if (statistics && launch_ask_statistics() < 0)
                return EXIT_FAILURE;
        if (print)
                return verb_exit_status(environment_print(clock, json));
        if (json)
                return verb_usage_error(&verb_run, "--json needs --print-env");
        if (optind == argc)
                return verb_usage_error(&verb_run, "no command given");
        return child_pass_on(run(argv + optind, clock));
}

const struct verb verb_run = {
        .name = "run",
        .arguments = "[--clock CLOCK] [--statistics] {-- COMMAND... | --print-env [--json]}",
        .summary = "Run a command, and capture its JIT code and that of its children",
        .details = "Uses the daemon that is running, or starts one for the command. The exit\n"
                   "status is the command's.\n\n"
                   "Options:\n" LAUNCH_HELP_CLOCK LAUNCH_HELP_STATISTICS
                   "  --print-env            print the set-up, for a unit file or a container\n"
                   "  --json                 print it as JSON\n\n"
                   "Examples:\n"
                   "  jitdumpctl run -- java -jar app.jar\n"
                   "  jitdumpctl run --clock tsc -- ./my-jit\n"
                   "  jitdumpctl run --print-env > jitdump.env\n",
        .run = run_main,
};
