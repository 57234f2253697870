/* SPDX-License-Identifier: MIT */
/*
 * Gives a runtime a memfd in place of its jit-PID.dump, and the daemon the same file to follow.
 * perf takes no memfd for a marker, so the only one that it sees is the daemon's.
 */
#pragma once

#include "runtimes.h"

#define NOT_DIVERTED (-2)

/* For a file that is being created, which may also be a stray log. Returns what open() is to, or
 * NOT_DIVERTED. */
int divert(const char *path);

/* Another dump, as the program has closed the descriptor of the last. Negative if there is none. */
int divert_again(void);

/* The runtime whose diverted dump this descriptor is, or NULL. */
const struct runtime *divert_owner(int fd);
