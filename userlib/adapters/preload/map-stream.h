/* SPDX-License-Identifier: MIT */
/*
 * Streams on the process's perf map. The C library's own write without a call that we could see.
 * Ours pass each line on at once.
 */
#pragma once

#include <stdio.h>

FILE *map_stream_open(const char *path, const char *mode);

/* For a descriptor that perf_map_owns(). */
FILE *map_stream_fdopen(int fd, const char *mode);

/* For one of ours, on which glibc's freopen() would crash. A child may reopen its parent's map. */
FILE *map_stream_reopen(const char *path, const char *mode, FILE *file);

/* -1 unless it is one of ours. */
int map_stream_descriptor(const FILE *file);
