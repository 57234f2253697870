/* SPDX-License-Identifier: MIT */
/* What `record` does: it attaches or launches, runs perf, and injects. Failures are logged. */
#pragma once

#include "ctl/attach/attempts.h"
#include "ctl/profile/perf.h"
#include "ctl/runtimes/setup.h"

struct session {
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
};

/* Returns a status as waitpid() gives it. */
int session_run(struct session *session);
