/* SPDX-License-Identifier: MIT */
#include "command.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"

#define LOANS_MAX 8

static struct {
        const char *name;
        const char *earlier; /* setenv() frees no value */
} loans[LOANS_MAX];
static size_t n_loans;

bool command_is(const struct command *command, const char *pattern)
{
        return fnmatch(pattern, basename(command->argv[0]), 0) == 0;
}

bool command_has(const struct command *command, const char *pattern)
{
        for (int i = 1; i < command->argc; i++)
                if (fnmatch(pattern, command->argv[i], 0) == 0)
                        return true;
        return false;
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

void command_lend_variable(const char *name, const char *value)
{
        if (n_loans == LOANS_MAX || !daemon_is_there())
                return;
        loans[n_loans].name = name;
        loans[n_loans].earlier = getenv(name);
        n_loans += setenv(name, value, true) == 0;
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
