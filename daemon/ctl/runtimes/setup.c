/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/setup.h"

#include <argz.h>
#include <fnmatch.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/paths.h"
#include "base/text.h"
#include "ctl/runtimes/adapters.h"

void setup_deinit(struct setup *setup)
{
        free(STEAL(setup->files));
}

bool setup_may_run(const struct setup *setup, const char *pattern)
{
        return !setup->command || fnmatch(pattern, basename(setup->command), FNM_EXTMATCH) == 0;
}

char *setup_find_adapter(const char *name)
{
        return allocated(text_format("%s/%s", adapters_directory(), name));
}

void setup_need_file(struct setup *setup, const char *path)
{
        exit_unless_allocated(argz_add(&setup->files, &setup->files_size, path) == 0);
}

/* Whether the variable has this text anywhere, as from an outer `run`. */
static bool setup_has(const char *variable, const char *text)
{
        return strstr(paths_choose(variable, ""), text);
}

void setup_set(const char *variable, const char *format, ...)
{
        CLEANUP(freep) char *value = NULL;
        va_list arguments;

        va_start(arguments, format);
        exit_unless_allocated(vasprintf(&value, format, arguments) >= 0);
        va_end(arguments);
        exit_unless_allocated(setenv(variable, value, true) == 0);
}

void setup_prepend(const char *variable, const char *separator, const char *item)
{
        const char *others = paths_choose(variable, "");

        if (!setup_has(variable, item))
                setup_set(variable, "%s%s%s", item, *others ? separator : "", others);
}
