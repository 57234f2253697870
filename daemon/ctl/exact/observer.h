/* SPDX-License-Identifier: MIT */
/*
 * --exact-code: watches the JIT memory of some processes and their descendants, with the caller's
 * rights, and adds to their captures what the runtimes patch or never report.
 * docs/reference/tracing.md has the method. It needs the daemon's paths in the environment, and
 * logs its failures.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "store/clock.h"

struct observer;

struct observer_scope {
        const pid_t *pids;
        size_t n_pids;
        size_t n_optional;   /* so many of the last are only warned of if they cannot be watched */
        bool no_descendants; /* their later children are left out */
};

/* Fails if one of these may not be read. What they have by now is known when it returns. */
int observer_start(struct observer_scope scope, enum clock_kind dump_clock,
                   struct observer **ret_observer);

/* Takes a last look, and returns when the captures have it all. It takes NULL. */
void observer_finish(struct observer *observer);
