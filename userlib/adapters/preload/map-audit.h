/* SPDX-License-Identifier: MIT */
/*
 * A line can reach the perf map past our stand-ins, as by dprintf() or a copy of the descriptor.
 * The file then has more bytes than we have passed on, and the code that such a line overlaps
 * becomes unknown. The line itself names nothing, since it may be another process's. We have no
 * stand-in for dprintf(), because some libraries define a function of their own by that name.
 */
#pragma once

#include <sys/uio.h>

/* When the process has opened its own map. */
void map_audit_begin(const char *path, int fd);

/* As writev(), and counts the bytes. */
ssize_t map_audit_write(int fd, const struct iovec *parts, int n_parts);

/* Before and after the report of the lines that were written. With -1, it goes by the path. */
void map_audit_look(int fd);
void map_audit_mark_time(void);

/* May run in a signal handler. */
void map_audit_at_exit(void);
