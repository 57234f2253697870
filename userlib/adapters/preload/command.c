/* SPDX-License-Identifier: MIT */
#include "command.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"

/* Most processes inherit all that they need, and so never ask. */
static bool may_change(void)
{
        static bool asked, listening;

        if (!asked)
                listening = daemon_is_listening();
        asked = true;
        return listening;
}

bool command_has(const struct command *command, const char *pattern)
{
        for (int i = 1; i < command->argc; i++)
                if (fnmatch(pattern, command->argv[i], 0) == 0)
                        return true;
        return false;
}

bool command_has_pair(const struct command *command, const char *first, const char *second)
{
        for (int i = 2; i < command->argc; i++)
                if (strcmp(command->argv[i - 1], first) == 0 &&
                    strcmp(command->argv[i], second) == 0)
                        return true;
        return false;
}

void command_insert(struct command *command, const char *const *words)
{
        size_t n_words = 0, n_old = (size_t)command->argc;

        while (words[n_words])
                n_words++;

        char **argv = may_change() ? calloc(n_old + n_words + 1, sizeof(*argv)) : NULL;
        if (!argv)
                return;
        argv[0] = command->argv[0];
        memcpy(argv + 1, words, n_words * sizeof(*argv));
        memcpy(argv + 1 + n_words, command->argv + 1, (n_old - 1) * sizeof(*argv));
        *command = (struct command){ (int)(n_old + n_words), argv };
}

const char *command_variable(const char *name)
{
        const char *value = getenv(name);

        return value && *value ? value : NULL;
}

bool command_set_variable(const char *name, const char *value)
{
        return may_change() && setenv(name, value, true) == 0;
}

void command_prepend_word(const char *name, const char *word)
{
        const char *others = command_variable(name) ?: "";
        size_t length = strlen(word);
        char *value;

        if (strncmp(others, word, length) == 0 && (!others[length] || others[length] == ' '))
                return;
        if (asprintf(&value, "%s%s%s", word, *others ? " " : "", others) < 0)
                return;
        command_set_variable(name, value);
        free(value);
}
