/* SPDX-License-Identifier: MIT */
/* Switching stock runtimes on, through the environment, so that wrappers and children work too. */
#pragma once

#include <stdbool.h>

struct runtime_wishes {
        const char *command; /* only to know which missing adapter is worth a warning */
        bool call_graphs;
};

/* Each changes this process's environment, keeps the user's settings, and logs its failure. */
int runtime_prepare_all(const struct runtime_wishes *wishes);
int runtime_prepare_jvm(const struct runtime_wishes *wishes);
