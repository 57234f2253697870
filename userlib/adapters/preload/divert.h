/* SPDX-License-Identifier: MIT */
/*
 * Gives a runtime a memfd in place of its jit-PID.dump, and the daemon the same file to follow.
 * perf takes no memfd for a marker, so the only one that it sees is the daemon's.
 */
#pragma once

#include <fcntl.h>

#include "runtimes.h"

#define NOT_DIVERTED (-2)

static inline bool open_takes_mode(int flags)
{
        return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

/* For a file that is being created, which may also be a stray log. Returns what open() is to, or
 * NOT_DIVERTED. */
int divert(const char *path);

/* The same for a dump of any name. */
int divert_dump(const char *path);

/* For the spool's descriptor. NULL without a stream of ours. */
FILE *divert_open_stream(int fd);

/*
 * Returns the size of a writev() that the runtime's adapter has taken for a record, else 0. No
 * write of the program's own looks like one, so it is taken whichever file has the number by now.
 */
ssize_t divert_record(int fd, const struct iovec *parts, int n_parts);

/* Whether it is our stream, for a runtime that never flushes. */
bool divert_forbids_buffer(const FILE *stream);
