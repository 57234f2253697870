/* SPDX-License-Identifier: MIT */
/*
 * A stream that writes a jitdump a function at a time. In an ordinary one, the latest functions
 * would lie in the buffer while the process idles, and be lost if a signal or _exit() ends it.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Takes `fd` over, unless it returns NULL. A process has one such stream at a time. If the program
 * closes the descriptor behind its back, `reopen` is asked for another. */
FILE *records_open(int fd, int (*reopen)(void));

/* Such a stream must stay unbuffered. */
bool records_owns(const FILE *stream);
