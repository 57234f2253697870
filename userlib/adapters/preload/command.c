/* SPDX-License-Identifier: MIT */
#include "command.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"

#define LOANS_MAX 8

static struct {
        const char *name;
        const char *earlier; /* setenv() frees no value */
} loans[LOANS_MAX];
static size_t n_loans;

static bool matches(const char *word, const char *const *patterns)
{
        while (*patterns && fnmatch(*patterns, word, 0) != 0)
                patterns++;
        return *patterns;
}

bool command_is(const struct command *command, const char *const *patterns)
{
        return matches(basename(command->argv[0]), patterns);
}

void command_insert(struct command *command, const char *option, const char *value)
{
        size_t n_old = (size_t)command->argc;
        char **argv = daemon_is_there() ? calloc(n_old + 3, sizeof(*argv)) : NULL;

        if (!argv)
                return;
        argv[0] = command->argv[0];
        argv[1] = (char *)option;
        argv[2] = (char *)value;
        memcpy(argv + 3, command->argv + 1, (n_old - 1) * sizeof(*argv));
        *command = (struct command){ command->argc + 2, argv };
}

const char *command_variable(const char *name)
{
        const char *value = getenv(name);

        return value && *value ? value : NULL;
}

void command_lend_variable(const char *name, const char *format, ...)
{
        va_list arguments;
        char *value;

        va_start(arguments, format);
        if (n_loans < LOANS_MAX && daemon_is_there() && vasprintf(&value, format, arguments) >= 0) {
                loans[n_loans].name = name;
                loans[n_loans].earlier = getenv(name);
                n_loans += setenv(name, value, true) == 0;
                free(value);
        }
        va_end(arguments);
}

void command_restore_variables(void)
{
        while (n_loans > 0) {
                n_loans--;
                if (loans[n_loans].earlier)
                        setenv(loans[n_loans].name, loans[n_loans].earlier, true);
                else
                        unsetenv(loans[n_loans].name);
        }
}
