/* SPDX-License-Identifier: MIT */
/*
 * Follows what the process writes to its /tmp/perf-PID.map, unless its code is captured in another
 * way. The file is written as ever, but for one that only we have asked for.
 */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

bool perf_map_is_own(const char *path);

/* For a runtime that writes its map only because we have asked. It gets no file. */
void perf_map_claim(void);
bool perf_map_is_claimed(void);

/* Takes a descriptor that writes the map, or that stands in for it. */
void perf_map_follow(int fd);

/*
 * Instead of a claim, for a runtime that opens its map anew for each line, only writes and closes
 * it, and aborts if that fails: a number that no descriptor can have. `glue` is as in map-lines.h.
 */
int perf_map_open_phantom(const char *glue);

/* Cheap for any other descriptor. */
bool perf_map_owns(int fd);

/* For a descriptor that it owns. */
ssize_t perf_map_write(int fd, const struct iovec *parts, int n_parts);

/* These look for lines that have passed us by. The second may run in a signal handler. */
void perf_map_before_open(void);
void perf_map_at_exit(void);
