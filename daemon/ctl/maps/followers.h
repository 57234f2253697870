/* SPDX-License-Identifier: MIT */
/*
 * Follows the perf maps of processes that nothing else captures, for as long as they are recorded.
 * docs/reference/perf-maps.md has the rules. It needs the daemon's paths in the environment. Its
 * failures are logged as warnings.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "ctl/process/errand.h"
#include "ctl/process/tree.h"

/* A zeroed one follows nothing. */
struct followers {
        bool wanted;
        const struct tree *roots; /* NULL for every process */
        bool descends;

        struct follower **all;
        size_t count;
        struct rangemap passed; /* the pids that are followed, or have failed */
        struct rangemap pasts;  /* by pid: a map_past's digest as the value, its size as the time */

        struct errands visits;
        pthread_t thread;
        bool running;
        atomic_bool stopping;
};

/* The processes that have a map by now have a capture when it returns. It borrows `roots`. */
void followers_init(struct followers *followers, const struct tree *roots, bool descends);

/* Goes on in a thread, which also looks for new maps. */
void followers_start(struct followers *followers);

/* Returns when the captures have it all. It may be called again. */
void followers_deinit(struct followers *followers);
