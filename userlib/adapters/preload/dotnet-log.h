/* SPDX-License-Identifier: MIT */
/*
 * The time log of .NET's JIT, a CSV file. The JIT adds a row as a compile ends, on the thread that
 * then logs the code, and under a lock of its own.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "dotnet-row.h"

/* Asks the JIT for the log. `users_path` is where the user has asked for it too, or NULL. */
void dotnet_log_switch_on(const char *users_path);

/* For a file that is being opened to append: the JIT's stream if it is the log, or else NULL. */
FILE *dotnet_log_open(const char *path);

/* Takes this thread's latest row, and returns whether it is about this method. */
bool dotnet_log_take(const char *name, uint64_t code_size, struct wire_statistics *ret);
