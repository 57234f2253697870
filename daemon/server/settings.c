/* SPDX-License-Identifier: MIT */
#include "server/settings.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/paths.h"

static const char *const track_names[] = {
        [TRACK_OFF] = "off",
        [TRACK_CLIENTS] = "clients",
        [TRACK_HOST] = "host",
};

static const char *const clock_names[] = {
        [CLOCK_KIND_NONE] = "auto",
        [CLOCK_KIND_MONOTONIC] = "monotonic",
        [CLOCK_KIND_COUNTER] = "tsc",
};

static const char help[] =
        "Usage: jitdumpd [OPTION]...\n"
        "Writes a jitdump for each process that reports JIT-compiled code.\n"
        "\n"
        "  --socket PATH      for clients ($JITDUMP_SOCKET, " PATHS_DEFAULT_SOCKET ")\n"
        "  --control PATH     for jitdumpctl ($JITDUMP_CONTROL, " PATHS_DEFAULT_CONTROL ")\n"
        "  --state-dir DIR    for captures ($JITDUMP_STATE_DIR, " PATHS_DEFAULT_STATE_DIR ")\n"
        "  --clock auto|tsc|monotonic\n"
        "                     the clock of new dumps; auto is tsc where perf can convert it\n"
        "  --track clients|host|off\n"
        "                     whose JIT memory BPF watches (clients)\n"
        "  --quiet            log only warnings and errors\n"
        "  --help, --version\n"
        "\n"
        "Example:\n"
        "  jitdumpd --socket ~/jit/socket --control ~/jit/control --state-dir ~/jit/state\n";

const char *track_mode_name(enum track_mode mode)
{
        return track_names[mode];
}

static int choose(const char *option, const char *value, const char *const names[3])
{
        for (int i = 0; i < 3; i++)
                if (strcmp(value, names[i]) == 0)
                        return i;
        return log_errno(-EINVAL, "--%s is %s, %s or %s, not '%s'", option, names[0], names[1],
                         names[2], value);
}

static int apply_option(struct settings *settings, int option)
{
        int r;

        switch (option) {
        case 's':
                settings->socket = optarg;
                return 1;
        case 'c':
                settings->control = optarg;
                return 1;
        case 'd':
                settings->state_dir = optarg;
                return 1;
        case 'k':
                r = choose("clock", optarg, clock_names);
                settings->clock = r < 0 ? settings->clock : (enum clock_kind)r;
                return r < 0 ? r : 1;
        case 't':
                r = choose("track", optarg, track_names);
                settings->track = r < 0 ? settings->track : (enum track_mode)r;
                return r < 0 ? r : 1;
        case 'q':
                settings->quiet = true;
                return 1;
        case 'h':
                fputs(help, stdout);
                return 0;
        case 'V':
                puts("jitdumpd " PROJECT_VERSION);
                return 0;
        default:
                return log_errno(-EINVAL, "see `jitdumpd --help`");
        }
}

int settings_parse(struct settings *settings, int argc, char **argv)
{
        static const struct option options[] = {
                { "socket", required_argument, NULL, 's' },
                { "control", required_argument, NULL, 'c' },
                { "state-dir", required_argument, NULL, 'd' },
                { "clock", required_argument, NULL, 'k' },
                { "track", required_argument, NULL, 't' },
                { "quiet", no_argument, NULL, 'q' },
                { "help", no_argument, NULL, 'h' },
                { "version", no_argument, NULL, 'V' },
                { 0 },
        };

        *settings = (struct settings){
                .socket = paths_socket(),
                .control = paths_control(),
                .state_dir = paths_state_dir(),
                .track = TRACK_CLIENTS,
                .limits = { .connections_per_user = 2048, .fragments_per_user = 128 * MIB },
        };

        for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
                int r = apply_option(settings, option);
                if (r <= 0)
                        return r;
        }
        if (optind < argc)
                return log_errno(-EINVAL, "unexpected argument '%s'; see `jitdumpd --help`",
                                 argv[optind]);
        return 1;
}
