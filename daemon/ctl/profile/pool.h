/* SPDX-License-Identifier: MIT */
/*
 * The processes of `record -p`: those that are named, and the descendants that they have already.
 * The later ones inherit perf's events.
 */
#pragma once

#include "ctl/process/tree.h"

/* A zeroed one is empty. */
struct pool {
        struct tree members; /* the named ones come first */
        size_t n_named;
        bool descends;
        struct tree refused; /* descendants that the caller may not record */
};

void pool_init(struct pool *pool, const pid_t *named, size_t n_named, bool descends);
void pool_deinit(struct pool *pool);

/* Drops the descendants that have ended, and returns whether there were any. */
bool pool_drop_ended(struct pool *pool);

/* Adds the descendants that have begun since, at the end, and returns how many they are. */
size_t pool_add_new(struct pool *pool);

/* As -p takes them, in a new string. */
char *pool_format(const struct pool *pool);

/* Says what is recorded. The last `n_late` members began after perf was given the others. */
void pool_log(const struct pool *pool, size_t n_late);
