/* SPDX-License-Identifier: MIT */
/*
 * Switching stock runtimes on, through the environment, so that wrappers and children work too.
 * Each function changes this process's environment, keeps the user's settings, and logs its
 * failure.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct runtime_setup {
        const char *command; /* NULL if it is not known */
        bool call_graphs;

        char **files; /* what the environment now refers to */
        size_t n_files;
};

void runtime_setup_deinit(struct runtime_setup *setup);

int runtime_prepare_all(struct runtime_setup *setup);

/* The variables that a launch may set, here or elsewhere, up to a NULL. */
extern const char *const runtime_variables[];

/* The rows of its table, and their tools. */
int runtime_prepare_jvm(struct runtime_setup *setup);
int runtime_prepare_php(struct runtime_setup *setup);
int runtime_prepare_preload(struct runtime_setup *setup);

/* Whether the command may be of this name, so that a missing adapter is worth a warning. */
bool runtime_is_command(const struct runtime_setup *setup, const char *pattern);

int runtime_need_file(struct runtime_setup *setup, const char *path);

/* Each takes NULL for a value that could not be allocated. */
int runtime_set(const char *variable, const char *value);
int runtime_prepend(const char *variable, const char *separator, const char *item);
int runtime_append(const char *variable, const char *separator, const char *item);
