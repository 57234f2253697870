/* SPDX-License-Identifier: MIT */
/* numba, like any user of Intel's JIT Profiling API, loads the collector that a variable names. */
#include <unistd.h>

#include "adapters/runtimes.h"
#include "base/cleanup.h"
#include "base/paths.h"
#include "ctl/runtimes/runtime.h"

static void switch_on(struct setup *setup, const char *collector)
{
        /* The API falls back on the second variable. */
        const char *chosen = paths_choose(ITT_VARIABLE, paths_choose("VS_PROFILER", NULL));

        if ((chosen && !strstr(chosen, ITT_STEM)) || eaccess(collector, R_OK) < 0)
                return;

        CLEANUP(freep) char *for_any = adapters_for_any_libc(collector);
        setup_need_file(setup, collector);
        setup_set(ITT_VARIABLE, "%s", for_any);
}

const struct runtime runtime_numba = {
        .name = "numba",
        .title = "numba",
        .files = { NUMBA_LIBRARY },
        .proviso = ITT_VARIABLE " and VS_PROFILER must name no other profiler's collector",
        .adapter = ITT_STEM ".so",
        .switch_on = switch_on,
        .variables = { ITT_VARIABLE },
};
