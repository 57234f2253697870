/* SPDX-License-Identifier: MIT */
/*
 * What is known of each compile in .NET. Its JIT adds a row to a time log, a CSV file, as a compile
 * ends: on the thread that then logs the code, and under a lock of its own.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "wire.h"

/* `users_log` is where the user has asked for the time log too, or NULL. */
void dotnet_statistics_switch_on(const char *users_log, bool single_file);

/* A single file's JIT reads a variable, at its first compile. That may be after Main() has begun.
 */
const char *dotnet_statistics_unread_variable(void);

/* The JIT's stream if this is the time log, or else NULL. */
FILE *dotnet_statistics_open_log(const char *path);

/* Takes those of this thread's latest compile, and returns whether that was of this method. */
bool dotnet_statistics_take(const char *name, uint64_t code_size, struct wire_statistics *ret);
