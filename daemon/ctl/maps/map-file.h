/* SPDX-License-Identifier: MIT */
/* Opening another process's perf map. Anyone may make files in /tmp, and nobody removes them. */
#pragma once

#include "base/error.h"
#include "ctl/process/target.h"

/* What a map had when its process ran another program. A zeroed one is nothing. */
struct map_past {
        uint64_t size;
        uint64_t digest; /* of the last of those bytes */
};

/*
 * Returns a descriptor. Fails with -ENOENT if the process has written none so far, and with -EPERM
 * for a file that cannot be trusted. `ret_foreign` is how many bytes may be an earlier process's or
 * image's.
 */
int map_file_open(const struct target *target, struct map_past past, uint64_t *ret_foreign,
                  struct error *error);

struct map_past map_file_past(int fd, uint64_t size);

/* Whether a fork of the process has its descriptor of the map, so that a line may be either's. */
bool map_file_is_shared(int fd, pid_t pid);
