/* SPDX-License-Identifier: MIT */
/* PHP loads our Intel JIT API collector, once the preload adapter has told its JIT to report. */
#include <unistd.h>

#include "adapters/runtimes.h"
#include "base/log.h"
#include "base/paths.h"
#include "ctl/runtimes/runtime.h"

static const char *find_problem(const char *collector)
{
        /* The API falls back on the second variable. */
        const char *chosen = paths_choose(ITT_VARIABLE, paths_choose("VS_PROFILER", NULL));

        if (chosen && !strstr(chosen, ITT_COLLECTOR))
                return "is left out, as the environment names another collector";
        if (eaccess(collector, R_OK) < 0)
                return "cannot be read; install jitdumpd again";
        return NULL;
}

static void switch_on(struct setup *setup, const char *collector)
{
        const char *problem = find_problem(collector);

        if (problem) {
                if (setup_may_run(setup, "php*"))
                        log_warning("PHP's code will have no names: %s %s", collector, problem);
                return;
        }
        setup_need_file(setup, collector);
        setup_set(ITT_VARIABLE, "%s", collector);
}

const struct runtime runtime_php = {
        .name = "php",
        .title = "PHP",
        .files = { "php?(-cgi|-fpm)*([0-9.])", "libphp*([0-9.])so", "opcache.so" },
        .proviso = "its JIT must be on (opcache.jit, opcache.jit_buffer_size, opcache.enable_cli), "
                   "which jitdumpctl leaves to you",
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
        .adapter = ITT_COLLECTOR,
        .switch_on = switch_on,
        .variables = { "PHP_INI_SCAN_DIR" }, /* only as the user has it */
};
