/* SPDX-License-Identifier: MIT */
/* A seccomp filter may answer a system call by killing the process, and cannot be read. */
#pragma once

#include <stdbool.h>

/* Whether this thread is known to survive the calls by which a client connects. */
bool seccomp_lets_connect(void);
