/* SPDX-License-Identifier: MIT */
/* PHP loads our Intel JIT API collector, once an ini file has set a bit of opcache.jit_debug. */
#include <libgen.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/paths.h"
#include "ctl/runtimes/runtime.h"

#define COLLECTOR "libjitdump-itt.so"
#define COLLECTOR_VARIABLE "INTEL_JIT_PROFILER64"
#define SCAN_VARIABLE "PHP_INI_SCAN_DIR"

static const char *find_problem(const char *collector, const char *ini)
{
        /* The API falls back on the second variable. */
        const char *chosen = paths_choose(COLLECTOR_VARIABLE, paths_choose("VS_PROFILER", NULL));

        if (chosen && !strstr(chosen, COLLECTOR))
                return "is left out, as the environment names another collector";
        if (eaccess(collector, R_OK) < 0 || eaccess(ini, R_OK) < 0)
                return "or its ini file cannot be read; install jitdumpd again";
        if (strchr(ini, ':'))
                return "has : in its path, which PHP misreads; install it elsewhere";
        return NULL;
}

static void switch_on(struct setup *setup, const char *collector)
{
        CLEANUP(freep) char *ini = setup_find_adapter("php/jitdump.ini");
        const char *problem = find_problem(collector, ini);
        if (problem) {
                if (setup_may_run(setup, "php*"))
                        log_warning("PHP's code will have no names: %s %s", collector, problem);
                return;
        }
        setup_need_file(setup, collector);
        setup_need_file(setup, ini);
        setup_set(COLLECTOR_VARIABLE, "%s", collector);

        /*
         * Last, so that the ini file sees the user's own bits. An empty element stands for the
         * default directory, whereas an empty list means none.
         */
        if (getenv(SCAN_VARIABLE))
                setup_append(SCAN_VARIABLE, ":", dirname(ini));
        else
                setup_set(SCAN_VARIABLE, ":%s", dirname(ini));
}

const struct runtime runtime_php = {
        .name = "php",
        .title = "PHP",
        .files = { "php?(-cgi|-fpm)*([0-9.])", "libphp*([0-9.])so", "opcache.so" },
        .proviso = "its JIT must be on (opcache.jit, opcache.jit_buffer_size, opcache.enable_cli), "
                   "which jitdumpctl leaves to you",
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
        .adapter = COLLECTOR,
        .switch_on = switch_on,
        .variables = { COLLECTOR_VARIABLE, SCAN_VARIABLE },
};
