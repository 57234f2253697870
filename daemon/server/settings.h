/* SPDX-License-Identifier: MIT */
#pragma once

#include "server/tracker.h"
#include "store/clock.h"

struct limits {
        uint64_t connections_per_user; /* as many rings, and twice as many live captures */
        uint64_t fragments_per_user;   /* bytes of records that have come in part */
};

struct settings {
        const char *socket;
        const char *control;
        const char *state_dir;
        enum clock_kind clock; /* none: auto */
        enum track_mode track;
        bool quiet;
        struct limits limits;
};

const char *track_mode_name(enum track_mode mode);

/* Logs. Returns 1 if the daemon is to run, and 0 if the request was for help or the version. */
int settings_parse(struct settings *settings, int argc, char **argv);
