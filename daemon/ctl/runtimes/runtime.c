/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

#include <fnmatch.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"

const char *const runtime_variables[] = {
        "JITDUMP_SOCKET",
        "JITDUMP_CONTROL",
        "JITDUMP_STATE_DIR",
        "JITDUMP_USE_ARCH_TIMESTAMP",
        "JAVA_TOOL_OPTIONS",
        "LD_PRELOAD",
        "ASAN_OPTIONS",
        "INTEL_JIT_PROFILER64",
        "PHP_INI_SCAN_DIR",
        "JITDUMP_STATISTICS",
        NULL,
};

int runtime_prepare_all(struct runtime_setup *setup)
{
        static int (*const preparers[])(struct runtime_setup *) = {
                runtime_prepare_jvm,
                runtime_prepare_preload,
                runtime_prepare_php,
        };
        int r = 0;

        for (size_t i = 0; i < N_ELEMENTS(preparers) && r == 0; i++)
                r = preparers[i](setup);
        return r;
}

void runtime_setup_deinit(struct runtime_setup *setup)
{
        while (setup->n_files > 0)
                free(setup->files[--setup->n_files]);
        free(STEAL(setup->files));
}

bool runtime_is_command(const struct runtime_setup *setup, const char *pattern)
{
        return !setup->command || fnmatch(pattern, basename(setup->command), 0) == 0;
}

int runtime_need_file(struct runtime_setup *setup, const char *path)
{
        CLEANUP(freep) char *copy = strdup(path);

        if (!copy || ARRAY_APPEND(setup->files, setup->n_files, STEAL(copy)) < 0)
                return log_errno(-ENOMEM, "%m");
        return 0;
}

int runtime_set(const char *variable, const char *value)
{
        if (!value || setenv(variable, value, true) < 0)
                return log_errno(-ENOMEM, "cannot set %s: %m", variable);
        return 0;
}

static int set_joined(const char *variable, const char *first, const char *separator,
                      const char *second)
{
        CLEANUP(freep) char *value = NULL;

        if (first && second)
                value = text_format("%s%s%s", first, *first && *second ? separator : "", second);
        return runtime_set(variable, value);
}

int runtime_prepend(const char *variable, const char *separator, const char *item)
{
        return set_joined(variable, item, separator, paths_choose(variable, ""));
}

int runtime_append(const char *variable, const char *separator, const char *item)
{
        return set_joined(variable, paths_choose(variable, ""), separator, item);
}
