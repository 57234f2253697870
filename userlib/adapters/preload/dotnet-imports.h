/* SPDX-License-Identifier: MIT */
/*
 * Cheaper equivalents of the two library functions in which .NET's writer spends most of its time.
 * For each record it asks the kernel for the pid, and formats a name and a perf map's line, each
 * again and again until its buffer is large enough.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>

/* Only for libcoreclr.so: a runtime that is built into the program shares its imports with that. */
void dotnet_imports_replace(void);

int dotnet_vsnprintf(char *buffer, size_t size, const char *format, va_list arguments)
        __attribute__((format(printf, 3, 0)));
