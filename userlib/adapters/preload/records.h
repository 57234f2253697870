/* SPDX-License-Identifier: MIT */
/* Makes whole records for the spool of the bytes that a runtime writes, however it divides them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/uio.h>

/* For each new dump, and in a forked child. Any `header_flags` replace the writer's. */
void records_reset(uint64_t header_flags);

/* For a forked child that goes on writing to its parent's stream. */
void records_continue_in_child(void);

/* `watcher` sees each LOAD before the spool does, and may write there. */
struct dump_load;
void records_watch_loads(void (*watcher)(const struct dump_load *load));

/*
 * For a runtime that reports code before it has copied it into place. From now on, a LOAD whose
 * code is all zeros waits, with all that follows it, for a call of the second that finds the code
 * there.
 */
void records_await_code(void);
void records_look_for_code(void);

/*
 * For a runtime that begins with a long list. Its LOADs share system calls for as long as the
 * predicate knows by their names that another follows before any of that code can run.
 */
void records_gather(bool (*predicate)(const char *name));

/* Takes all, as a runtime may give its dump up or complain after an error. */
ssize_t records_write(const struct iovec *parts, int n_parts);

/*
 * A stream for the spool's descriptor, or NULL. A process has one at a time. With a buffer, the
 * latest functions lie there until the runtime flushes, and are lost if a signal ends it.
 */
FILE *records_open(int fd, bool buffered);

/* That descriptor, or -1 for any other stream. */
int records_descriptor(const FILE *stream);
