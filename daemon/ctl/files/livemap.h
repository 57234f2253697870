/* SPDX-License-Identifier: MIT */
/* A perf map that is kept up to date, and that gives way to anyone else's. Failures are logged. */
#pragma once

#include <sys/stat.h>

#include "base/bytes.h"

struct live_map {
        const char *path;
        int fd;             /* of the file that is ours, with a lock on it; or -1 */
        struct stat status; /* as we left that */
};

/* Borrows `path`. What is there must be a map that such a one has left behind. */
int live_map_init(struct live_map *map, const char *path);

/* Removes the file, if it is still ours. */
void live_map_deinit(struct live_map *map);

/* Atomically. Fails with -EEXIST if someone else has replaced the file, or written to it. */
int live_map_replace(struct live_map *map, struct bytes text);
