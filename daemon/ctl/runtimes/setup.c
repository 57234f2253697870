/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/setup.h"

#include <argz.h>
#include <fnmatch.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/paths.h"

void setup_deinit(struct setup *setup)
{
        free(STEAL(setup->files));
}

bool setup_may_run(const struct setup *setup, const char *pattern)
{
        return !setup->command || fnmatch(pattern, basename(setup->command), 0) == 0;
}

char *setup_find_adapter(struct setup *setup, const char *name)
{
        char *path = paths_adapter(name);

        if (!path)
                setup->error = log_errno(negative_errno(), "cannot look for %s: %m", name);
        return path;
}

void setup_need_file(struct setup *setup, const char *path)
{
        if (argz_add(&setup->files, &setup->files_size, path) != 0)
                setup->error = log_errno(-ENOMEM, "%m");
}

bool setup_has(const char *variable, const char *text)
{
        return strstr(paths_choose(variable, ""), text);
}

void setup_set(struct setup *setup, const char *variable, const char *format, ...)
{
        CLEANUP(freep) char *value = NULL;
        va_list arguments;

        va_start(arguments, format);
        if (vasprintf(&value, format, arguments) < 0)
                value = NULL;
        va_end(arguments);
        if (!value || setenv(variable, value, true) < 0)
                setup->error = log_errno(-ENOMEM, "cannot set %s: %m", variable);
}

void setup_prepend(struct setup *setup, const char *variable, const char *separator,
                   const char *item)
{
        const char *others = paths_choose(variable, "");

        if (!setup_has(variable, item))
                setup_set(setup, variable, "%s%s%s", item, *others ? separator : "", others);
}

void setup_append(struct setup *setup, const char *variable, const char *separator,
                  const char *item)
{
        const char *others = paths_choose(variable, "");

        if (!setup_has(variable, item))
                setup_set(setup, variable, "%s%s%s", others, *others ? separator : "", item);
}
