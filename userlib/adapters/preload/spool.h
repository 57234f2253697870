/* SPDX-License-Identifier: MIT */
/*
 * The memfd in which a runtime's records wait for a daemon, which frees what it has stored. When
 * too much is waiting, further records are dropped, and gaps say which code they were about. The
 * caller serialises these calls.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

/* Returns its descriptor; -ENOTCONN if the runtime is to have its own way; or why not. */
int spool_open(const char *runtime);
void spool_close(void);

/* Any thread may ask these two. The second asks the kernel whether the number is still ours. */
bool spool_is_open(void);
bool spool_owns(int fd);

/* Begins another if the program has closed the descriptor behind our back, as a daemon does. */
void spool_keep_open(void);

/* Writes whole records, or nothing. Then pass each of them to spool_lose(). */
bool spool_write(const struct iovec *parts, int n_parts);

/* It needs only the fixed part of the record. With less than that, all code becomes unknown. */
void spool_lose(const void *record, size_t size);

/* Says that no code is left in the range, from that time on. 0 is now. */
void spool_unmap(uint64_t address, uint64_t size, uint64_t time);

/* A fork handler calls one of these. After the second, spool_keep_open() begins another. */
void spool_in_child(void);
void spool_continue_in_child(void);
