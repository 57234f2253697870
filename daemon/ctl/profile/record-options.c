/* SPDX-License-Identifier: MIT */
#include "ctl/profile/record-options.h"

#include <string.h>

#include "ctl/attach/attach-process.h"
#include "ctl/cli/verb.h"
#include "ctl/launch/launch.h"

/* All of perf record's, so that a cluster such as -gF99 is taken apart as perf does it. */
#define SHORT_OPTIONS "-:abBc:C:dD:e:F:gG:hI::ij:k:m:Nno:Pp:qRr:S::st:Tu:vWz::"
#define DURATION_MIN_S 0.001
#define DURATION_MAX_S 1e6

enum {
        OPTION_CLOCK = 0x100,
        OPTION_DURATION,
        OPTION_STATISTICS,
        OPTION_NOT_ONE_FILE,
};

static const struct option long_options[] = {
        { "clock", required_argument, NULL, OPTION_CLOCK },
        { "duration", required_argument, NULL, OPTION_DURATION },
        { "statistics", no_argument, NULL, OPTION_STATISTICS },
        { "help", no_argument, NULL, 'h' },
        /* Of perf's, those that matter here. */
        { "all-cpus", no_argument, NULL, 'a' },
        { "call-graph", required_argument, NULL, 'g' },
        { "clockid", required_argument, NULL, 'k' },
        { "cpu", required_argument, NULL, 'C' },
        { "event", required_argument, NULL, 'e' },
        { "kcore", no_argument, NULL, OPTION_NOT_ONE_FILE },
        { "output", required_argument, NULL, 'o' },
        { "pid", required_argument, NULL, 'p' },
        { "stat", no_argument, NULL, 's' }, /* or it would be short for our own */
        { "switch-output", optional_argument, NULL, OPTION_NOT_ONE_FILE },
        { "switch-output-event", required_argument, NULL, OPTION_NOT_ONE_FILE },
        { "threads", optional_argument, NULL, OPTION_NOT_ONE_FILE },
        { "tid", required_argument, NULL, 't' },
        { "timestamp", no_argument, NULL, 'T' }, /* or it would be short for the next */
        { "timestamp-filename", no_argument, NULL, OPTION_NOT_ONE_FILE },
        { "uid", required_argument, NULL, 'u' },
        { 0 },
};

/* Returns 0 for a wrong one. */
static uint64_t parse_duration(const char *text)
{
        char *end;
        double seconds = strtod(text, &end);

        if ((*end && strcmp(end, "s") != 0) ||
            !(seconds >= DURATION_MIN_S && seconds <= DURATION_MAX_S))
                return 0;
        return (uint64_t)(seconds * NS_PER_S);
}

static bool is_pid_list(const char *text)
{
        pid_t pid;

        while ((text = attach_parse_pid(text, &pid)) && *text == ',')
                text++;
        return text && !*text;
}

/* Returns 0, or the exit status for a mistake. */
static int note_option(struct record_options *options, int option, const char *long_name)
{
        switch (option) {
        case OPTION_CLOCK:
                options->clock = launch_parse_clock(optarg);
                if (options->clock == CLOCK_KIND_NONE)
                        return verb_usage_error(&verb_record, LAUNCH_BAD_CLOCK, optarg);
                break;
        case OPTION_DURATION:
                options->duration = parse_duration(optarg);
                if (options->duration == 0)
                        return verb_usage_error(
                                &verb_record, "--duration takes seconds from %g to %.0f, not '%s'",
                                DURATION_MIN_S, DURATION_MAX_S, optarg);
                break;
        case OPTION_STATISTICS:
                options->statistics = true;
                break;
        case OPTION_NOT_ONE_FILE:
                return verb_usage_error(&verb_record, "leave out --%s: record makes one plain file",
                                        long_name);
        case 'k':
                options->own_clock = true;
                break;
        case 'e':
                options->intel_pt |= strstr(optarg, "intel_pt") != NULL;
                options->call_graphs |= strstr(optarg, "call-graph=") != NULL;
                break;
        case 'g':
                options->call_graphs = true;
                break;
        case 'o':
                options->output = optarg;
                break;
        case 'p':
                options->pids = optarg;
                options->own_target = true;
                break;
        case 'a':
        case 'C':
        case 't':
        case 'u':
                options->own_target = true;
                break;
        default:
                break;
        }
        return 0;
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

bool record_options_parse(struct record_options *options, int argc, char **argv, int *ret_status)
{
        int end = 1, option, long_index = 0;

        while (end < argc && strcmp(argv[end], "--") != 0)
                end++;
        *options = (struct record_options){ .output = "perf.data",
                                            .command = end < argc ? argv + end + 1 : NULL,
                                            .perf_words = argv + 1 };

        for (int done = 1;
             (option = getopt_long(end, argv, SHORT_OPTIONS, long_options, &long_index)) >= 0;) {
                if (option == 'h' || option == ':') {
                        *ret_status = verb_other_option(&verb_record, option, argv);
                        return false;
                }
                *ret_status = note_option(options, option, long_options[long_index].name);
                if (*ret_status != 0)
                        return false;

                for (; done < optind; done++)
                        if (option != OPTION_CLOCK && option != OPTION_DURATION &&
                            option != OPTION_STATISTICS)
                                options->perf_words[options->n_perf_words++] = argv[done];
        }

        const char *conflict = find_conflict(options);
        if (conflict)
                *ret_status = verb_usage_error(&verb_record, "%s", conflict);
        return !conflict;
}
