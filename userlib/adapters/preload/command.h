/* SPDX-License-Identifier: MIT */
/* A program's arguments and environment. They change only if a daemon may serve it. */
#pragma once

#include <stdbool.h>

struct command {
        int argc;
        char **argv;
};

#define PATTERNS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Whether the program's name matches one of these shell PATTERNS(). */
bool command_is(const struct command *command, const char *const *patterns);

/* Whether the command has this option, followed by one of these PATTERNS(). */
bool command_has(const struct command *command, const char *option, const char *const *values);

/* Whether any argument matches one of these PATTERNS(). */
bool command_has_word(const struct command *command, const char *const *patterns);

/* Puts two words before the user's arguments, so that those win. */
void command_insert(struct command *command, const char *option, const char *value);

/* NULL if it is unset or empty. */
const char *command_variable(const char *name);

/*
 * Sets a variable until the runtime has read it. A child that inherited it might find no daemon, or
 * have no adapter, and would leave a dump behind. `name` must last.
 */
void command_lend_variable(const char *name, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
void command_restore_variables(void);

/*
 * Has getenv() give "1" for this variable to one library, as loaded_redirect_imports() names it.
 * The environment stays as it is. `name` must last.
 */
void command_feign_variable(const char *library, const char *name);

/*
 * .NET copies each entry of the environment with strdup(), and shows its program only those copies.
 * We make the copy of a lent entry, so that it can be restored too once the runtime has read it.
 */
bool command_is_lent(const char *entry);
char *command_copy_lent(const char *entry);
void command_restore_copies(const char *except_name);
