/* SPDX-License-Identifier: MIT */
/* A program's arguments and environment before main(). They change only if a daemon is there. */
#pragma once

#include <stdbool.h>

struct command {
        int argc;
        char **argv;
};

/* Whether an argument matches the shell pattern, or two that follow each other are these. */
bool command_has(const struct command *command, const char *pattern);
bool command_has_pair(const struct command *command, const char *first, const char *second);

/* Puts the words, which end with NULL, before the user's arguments, so that those win. */
void command_insert(struct command *command, const char *const *words);

/* NULL if it is unset or empty. */
const char *command_variable(const char *name);

/* Returns whether it did. */
bool command_set_variable(const char *name, const char *value);

/* For a list with spaces between its words. Does nothing if that one is first already. */
void command_prepend_word(const char *name, const char *word);
