/* SPDX-License-Identifier: MIT */
#pragma once

#include "server/config/quantity.h"
#include "store/clock.h"

enum track_mode {
        TRACK_OFF,
        TRACK_CLIENTS,
        TRACK_HOST,
};

/* See docs/reference/limits.md. They are read afresh for each decision, and may change. */
struct limits {
        uint64_t connections_per_user; /* as many rings, and twice as many live captures */
        uint64_t fragments_per_user;   /* bytes of records that have come in part */
        struct space use;
        struct space user_use; /* zeroed: half of `use` */
        struct space capture_size;
        struct space keep_free;
        uint64_t age; /* in nanoseconds; 0: none */
};

struct settings {
        const char *socket;
        const char *control;
        const char *state_dir;
        enum clock_kind clock; /* none: auto */
        enum track_mode track;
        bool quiet;
        struct limits limits;

        /* From the command line alone. */
        const char *config;
        bool probe_clock;
        bool transient;
        int argc;
        char **argv;
};

const char *track_mode_name(enum track_mode mode);

/* The defaults. */
void settings_init(struct settings *settings);

/*
 * Sets one by its name, and keeps pointing to `value`. Logs, with `origin` right before the name:
 * "--" for a flag.
 */
int settings_set(struct settings *settings, const char *origin, const char *name,
                 const char *value);

/* Logs. Returns 1 if the daemon is to run, and 0 if the request was for help or the version. */
int settings_parse(struct settings *settings, int argc, char **argv);

/* The same, on top of the settings that are there. */
int settings_apply_flags(struct settings *settings, int argc, char **argv);
