/* SPDX-License-Identifier: MIT */
/* Processes and their descendants, as they are at this moment. Nothing here logs. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/rangemap.h"

/* Each pid once, in the order in which they were added. A zeroed tree is empty. */
struct tree {
        pid_t *pids;
        size_t n_pids;
        struct rangemap set;
};

void tree_deinit(struct tree *tree);

bool tree_has(const struct tree *tree, pid_t pid);
void tree_add(struct tree *tree, pid_t pid);

/* Adds every process in sight. Fails if /proc cannot be read. */
int tree_add_all(struct tree *tree);

/* Adds those of all its processes, zombies too. It never descends to or from the caller. */
void tree_add_descendants(struct tree *tree);
