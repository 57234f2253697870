/* SPDX-License-Identifier: MIT */
#include "server/config/settings.h"

#include <getopt.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/paths.h"

#define OPTION_FIRST_SETTING 256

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

const char *track_mode_name(enum track_mode mode)
{
        return track_names[mode];
}

static int choose(const char *text, const char *const *names, size_t n_names)
{
        for (size_t i = 0; i < n_names; i++)
                if (strcmp(text, names[i]) == 0)
                        return (int)i;
        return -EINVAL;
}

static int parse_path(const char *text, void *field)
{
        *(const char **)field = text;
        return text[0] ? 0 : -EINVAL;
}

static int parse_clock(const char *text, void *field)
{
        int r = choose(text, clock_names, N_ELEMENTS(clock_names));

        if (r >= 0)
                *(enum clock_kind *)field = (enum clock_kind)r;
        return r;
}

static int parse_track(const char *text, void *field)
{
        int r = choose(text, track_names, N_ELEMENTS(track_names));

        if (r >= 0)
                *(enum track_mode *)field = (enum track_mode)r;
        return r;
}

static int parse_switch(const char *text, void *field)
{
        int r = choose(text, (const char *const[]){ "no", "yes" }, 2);

        *(bool *)field = r > 0;
        return r;
}

static int parse_count(const char *text, void *field)
{
        int r = quantity_parse_count(text, field);

        return r == 0 && *(uint64_t *)field == 0 ? -EINVAL : r;
}

static int parse_bytes(const char *text, void *field)
{
        return quantity_parse_bytes(text, field);
}

static int parse_space(const char *text, void *field)
{
        return quantity_parse_space(text, field);
}

/* 0 would be "no limit" to some and "nothing" to others. */
static int parse_cap(const char *text, void *field)
{
        struct space *space = field;

        int r = quantity_parse_space(text, space);
        return r == 0 && (space->bytes == 0 || space->percent <= 0) ? -EINVAL : r;
}

static int parse_age(const char *text, void *field)
{
        return quantity_parse_age(text, field);
}

struct type {
        const char *placeholder; /* NULL if the flag takes no value */
        const char *expected;
        int (*parse)(const char *text, void *field);
};

static const struct type type_path = { "PATH", "a path", parse_path };
static const struct type type_clock = { "auto|tsc|monotonic", "auto, monotonic or tsc",
                                        parse_clock };
static const struct type type_track = { "clients|host|off", "off, clients or host", parse_track };
static const struct type type_switch = { NULL, "yes or no", parse_switch };
static const struct type type_count = { "N", "a whole number above 0", parse_count };
static const struct type type_bytes = { "BYTES", "a size such as 64K or 128M", parse_bytes };
static const struct type type_space = { "SIZE", "a size such as 0, 512M, 1.5G or 10%",
                                        parse_space };
static const struct type type_cap = { "SIZE", "a size above 0 such as 512M, 1.5G or 10%",
                                      parse_cap };
static const struct type type_age = { "AGE", "0, or a number with s, min, h, d or w", parse_age };

#define FIELD(member) offsetof(struct settings, member)

static const struct setting {
        const char *name;
        const struct type *type;
        size_t offset;
        const char *help;
} table[] = {
        { "socket", &type_path, FIELD(socket),
          "for clients ($JITDUMP_SOCKET, " PATHS_DEFAULT_SOCKET ")" },
        { "control", &type_path, FIELD(control),
          "for jitdumpctl ($JITDUMP_CONTROL, " PATHS_DEFAULT_CONTROL ")" },
        { "state-dir", &type_path, FIELD(state_dir),
          "for captures ($JITDUMP_STATE_DIR, " PATHS_DEFAULT_STATE_DIR ")" },
        { "clock", &type_clock, FIELD(clock),
          "of new dumps; auto is tsc where perf can convert it" },
        { "track", &type_track, FIELD(track), "whose JIT memory BPF watches (clients)" },
        { "quiet", &type_switch, FIELD(quiet), "log only warnings and errors" },
        { "max-use", &type_cap, FIELD(limits.use), "for all captures (10%, at most 4G)" },
        { "max-user-use", &type_cap, FIELD(limits.user_use), "for one user's (half of --max-use)" },
        { "max-capture-size", &type_cap, FIELD(limits.capture_size), "for one capture (512M)" },
        { "keep-free", &type_space, FIELD(limits.keep_free), "left to others (15%, at most 4G)" },
        { "max-age", &type_age, FIELD(limits.age), "of a capture since its end; 0 for none (30d)" },
        { "max-user-connections", &type_count, FIELD(limits.connections_per_user),
          "that one user may hold open (2048)" },
        { "max-user-buffered", &type_bytes, FIELD(limits.fragments_per_user),
          "of one user's partly received records, and of shared code (128M)" },
};

void settings_init(struct settings *settings)
{
        *settings = (struct settings){
                .socket = paths_socket(),
                .control = paths_control(),
                .state_dir = paths_state_dir(),
                .track = TRACK_CLIENTS,
                .limits = {
                        .connections_per_user = 2048,
                        .fragments_per_user = 128 * MIB,
                        .use = { 4 * GIB, 10 },
                        .capture_size = { 512 * MIB, 100 },
                        .keep_free = { 4 * GIB, 15 },
                        .age = NS_PER_S * 86400 * 30,
                },
        };
}

int settings_set(struct settings *settings, const char *origin, const char *name, const char *value)
{
        for (const struct setting *setting = table; setting < table + N_ELEMENTS(table);
             setting++) {
                if (strcmp(name, setting->name) != 0)
                        continue;

                struct settings changed = *settings;
                int r = setting->type->parse(value, (char *)&changed + setting->offset);
                if (r == -ERANGE)
                        return log_errno(r, "%s%s cannot be as large as '%s'", origin, name, value);
                if (r < 0)
                        return log_errno(r, "%s%s is %s, not '%s'", origin, name,
                                         setting->type->expected, value);
                *settings = changed;
                return 0;
        }
        return log_errno(-EINVAL, "%s%s is not a setting; see `jitdumpd --help`", origin, name);
}

static void print_help(void)
{
        puts("Usage: jitdumpd [OPTION...]\n\n"
             "Write a jitdump for each process that reports JIT-compiled code.\n\n"
             "Options:");
        for (size_t i = 0; i < N_ELEMENTS(table); i++)
                printf("  --%s %-*s %s\n", table[i].name, 24 - (int)strlen(table[i].name),
                       table[i].type->placeholder ?: "", table[i].help);
        puts("  --config FILE               `name = value` lines for the above; SIGHUP rereads it\n"
             "  --probe-clock               as root, find out for the daemon what perf can do\n"
             "  --transient                 end all captures on stopping: no daemon will resume "
             "them\n"
             "  --help, --version\n\n"
             "A SIZE is in bytes, K, M, G or T, or in % of the state directory's file system.\n"
             "An AGE is in s, min, h, d or w.\n\n"
             "Examples:\n"
             "  jitdumpd --socket ~/jit/socket --control ~/jit/control --state-dir ~/jit/state\n"
             "  jitdumpd --max-use 1G --max-age 7d");
}

int settings_apply_flags(struct settings *settings, int argc, char **argv)
{
        struct option options[N_ELEMENTS(table) + 6] = {
                { "config", required_argument, NULL, 'c' },
                { "probe-clock", no_argument, NULL, 'p' },
                { "transient", no_argument, NULL, 't' },
                { "help", no_argument, NULL, 'h' },
                { "version", no_argument, NULL, 'V' },
        };

        for (size_t i = 0; i < N_ELEMENTS(table); i++)
                options[i + 5] = (struct option){
                        .name = table[i].name,
                        .has_arg = table[i].type->placeholder ? required_argument : no_argument,
                        .val = OPTION_FIRST_SETTING + (int)i,
                };

        settings->argc = argc;
        settings->argv = argv;
        optind = 0;
        for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
                if (option == 'h') {
                        print_help();
                        return 0;
                }
                if (option == 'V') {
                        puts("jitdumpd " PROJECT_VERSION);
                        return 0;
                }

                int r = 0;
                if (option == 'c')
                        settings->config = optarg;
                else if (option == 'p')
                        settings->probe_clock = true;
                else if (option == 't')
                        settings->transient = true;
                else if (option >= OPTION_FIRST_SETTING)
                        r = settings_set(settings, "--", table[option - OPTION_FIRST_SETTING].name,
                                         optarg ?: "yes");
                else
                        r = log_errno(-EINVAL, "see `jitdumpd --help`");
                if (r < 0)
                        return r;
        }
        if (optind < argc)
                return log_errno(-EINVAL, "unexpected argument '%s'; see `jitdumpd --help`",
                                 argv[optind]);
        return 1;
}

int settings_parse(struct settings *settings, int argc, char **argv)
{
        settings_init(settings);
        return settings_apply_flags(settings, argc, argv);
}
