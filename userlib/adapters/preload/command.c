/* SPDX-License-Identifier: MIT */
#include "command.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"
#include "loaded.h"

#define LOANS_MAX 8
#define FEIGNED_MAX 4

static struct loan {
        const char *name;
        const char *earlier; /* a copy, as musl frees a value that is replaced */
        const char *entry;   /* NAME=VALUE in the environment, while the loan lasts */
        char *copy;          /* of that, which the runtime has made for itself */
} loans[LOANS_MAX];
static size_t n_loans;

static const char *_Atomic feigned[FEIGNED_MAX];
static _Atomic size_t n_feigned;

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

bool command_has_word(const struct command *command, const char *const *patterns)
{
        for (int i = 1; i < command->argc; i++)
                if (matches(command->argv[i], patterns))
                        return true;
        return false;
}

bool command_has(const struct command *command, const char *option, const char *const *values)
{
        for (int i = 1; i + 1 < command->argc; i++)
                if (strcmp(command->argv[i], option) == 0 && matches(command->argv[i + 1], values))
                        return true;
        return false;
}

void command_insert(struct command *command, const char *option, const char *value)
{
        size_t n_old = (size_t)command->argc;
        char **argv = daemon_may_serve() ? calloc(n_old + 3, sizeof(*argv)) : NULL;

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

/* musl would free an entry of setenv()'s when the loan ends, though another thread may read it. */
static void lend(const char *name, const char *value)
{
        const char *users = getenv(name);
        char *earlier = users ? strdup(users) : NULL, *entry;

        if ((users && !earlier) || asprintf(&entry, "%s=%s", name, value) < 0) {
                free(earlier);
        } else if (putenv(entry) != 0) {
                free(earlier);
                free(entry);
        } else {
                loans[n_loans++] = (struct loan){ name, earlier, entry, NULL };
        }
}

void command_lend_variable(const char *name, const char *format, ...)
{
        va_list arguments;
        char *value;

        va_start(arguments, format);
        if (n_loans < LOANS_MAX && daemon_may_serve() &&
            vasprintf(&value, format, arguments) >= 0) {
                lend(name, value);
                free(value);
        }
        va_end(arguments);
}

void command_restore_variables(void)
{
        for (struct loan *it = loans; it < loans + n_loans; it++) {
                if (!it->entry)
                        continue;
                it->entry = NULL;
                if (it->earlier)
                        setenv(it->name, it->earlier, true);
                else
                        unsetenv(it->name);
        }
}

static const char *get_feigned_variable(const char *name)
{
        for (size_t i = 0; i < FEIGNED_MAX; i++)
                if (feigned[i] && strcmp(feigned[i], name) == 0)
                        return "1";
        return getenv(name);
}

void command_feign_variable(const char *library, const char *name)
{
        size_t index = n_feigned++;

        if (index < FEIGNED_MAX)
                feigned[index] = name;
        loaded_redirect_imports(library, "getenv", get_feigned_variable);
}

static struct loan *find_loan(const char *entry)
{
        for (struct loan *it = loans; it < loans + n_loans; it++)
                if (it->entry == entry)
                        return it;
        return NULL;
}

bool command_is_lent(const char *entry)
{
        return find_loan(entry);
}

char *command_copy_lent(const char *entry)
{
        struct loan *loan = find_loan(entry);
        size_t size = strlen(entry) + 1;

        loan->copy = malloc(size + strlen(loan->earlier ?: ""));
        return loan->copy ? memcpy(loan->copy, entry, size) : NULL;
}

void command_restore_copies(const char *except_name)
{
        for (struct loan *it = loans; it < loans + n_loans; it++) {
                if (!it->copy || strcmp(it->name, except_name ?: "") == 0)
                        continue;
                /* An entry cannot be taken out of the runtime's list, but it skips a nameless one.
                 */
                if (it->earlier)
                        memcpy(it->copy + strlen(it->name) + 1, it->earlier,
                               strlen(it->earlier) + 1);
                else
                        memcpy(it->copy, "=", sizeof("="));
                it->copy = NULL;
        }
}
