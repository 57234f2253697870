/* SPDX-License-Identifier: MIT */
/* PHP loads our Intel JIT API collector, once an ini file has set a bit of opcache.jit_debug. */
#include <libgen.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "ctl/runtimes/runtime.h"

#define COLLECTOR "libjitdump-itt.so"
#define COLLECTOR_VARIABLE "INTEL_JIT_PROFILER64"
#define SCAN_VARIABLE "PHP_INI_SCAN_DIR"

/* Last, so that the ini file sees the user's own bits. */
static int scan_also(const char *directory)
{
        const char *others = getenv(SCAN_VARIABLE);

        if (others)
                return strstr(others, directory) ? 0
                                                 : runtime_append(SCAN_VARIABLE, ":", directory);

        /* An empty element stands for the default directory, whereas an empty list means none. */
        CLEANUP(freep) char *list = text_format(":%s", directory);
        return runtime_set(SCAN_VARIABLE, list);
}

static const char *find_obstacle(const char *collector, const char *ini)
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

int runtime_prepare_php(struct runtime_setup *setup)
{
        CLEANUP(freep) char *collector = paths_adapter(COLLECTOR);
        CLEANUP(freep) char *ini = paths_adapter("php/jitdump.ini");

        if (!collector || !ini)
                return log_errno(negative_errno(), "cannot look for " COLLECTOR ": %m");

        const char *obstacle = find_obstacle(collector, ini);
        if (obstacle) {
                if (runtime_is_command(setup, "php*"))
                        log_warning("PHP's code will have no names: %s %s", collector, obstacle);
                return 0;
        }

        return runtime_need_file(setup, collector) ?: runtime_need_file(setup, ini)
                       ?: runtime_set(COLLECTOR_VARIABLE, collector) ?: scan_also(dirname(ini));
}
