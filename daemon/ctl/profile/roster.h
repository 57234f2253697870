/* SPDX-License-Identifier: MIT */
/*
 * The processes of `record -p`: those that are named, and the descendants that they have already.
 * The later ones inherit perf's events.
 */
#pragma once

#include "ctl/process/tree.h"

/* A zeroed one is empty. */
struct roster {
        struct tree members; /* the named ones come first */
        size_t n_named;
        bool descends;
        struct tree refused; /* descendants that the caller may not record */
};

void roster_init(struct roster *roster, const pid_t *named, size_t n_named, bool descends);

/* Drops the descendants that have ended, and returns whether there were any. */
bool roster_drop_ended(struct roster *roster);

/* Adds the descendants that have begun since, at the end, and returns how many they are. */
size_t roster_add_new(struct roster *roster);

/* As -p takes them, in a new string. */
char *roster_format(const struct roster *roster);

/* Says what is recorded. The last `n_late` members began after perf was given the others. */
void roster_log(const struct roster *roster, size_t n_late);
