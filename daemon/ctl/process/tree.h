/* SPDX-License-Identifier: MIT */
/* Processes and their descendants, as they are at this moment. Nothing here logs. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/rangemap.h"

/* Each pid once, and a parent before its children. A zeroed tree is empty. */
struct tree {
        pid_t *pids;
        size_t n_pids;
        struct rangemap set;
};

void tree_deinit(struct tree *tree);

bool tree_has(const struct tree *tree, pid_t pid);
void tree_add(struct tree *tree, pid_t pid);

/* Adds those of all its processes, zombies too. It never descends to or from the caller. */
void tree_add_descendants(struct tree *tree);
