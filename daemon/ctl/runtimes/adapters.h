/* SPDX-License-Identifier: MIT */
/* Where a command and its children are to find the adapters. */
#pragma once

#include <glob.h>
#include <stdbool.h>

#include "adapters/runtimes.h"

#define PRELOAD_ADAPTER PRELOAD_STEM ".so"

/* ld.so splits LD_PRELOAD at a space or a colon, expands a $, and has no way to quote. */
bool adapters_can_be_named(const char *directory);

/* .NET splits its list of profilers at ; and =, and cannot quote either. */
bool adapters_can_be_listed(const char *directory);

/*
 * Where they are installed, or else a lasting copy: if that path would be misread, or if we are
 * root and a child that becomes another user could not read it. Exits if it cannot look.
 */
const char *adapters_directory(void);

/* Returns whether they are. Only the first call warns. */
bool adapters_warn_if_missing(void);

/* The name under which that C library's processes load it. Returns a new string, or exits. */
char *adapters_for_libc(const char *adapter, bool is_musl);

/* A path that each process's loader reads as its own variant. Returns a new string, or exits. */
char *adapters_for_any_libc(const char *path);

/* The files in `directory` that match `pattern`. Release them with globfree(). */
void adapters_list(const char *directory, const char *pattern, glob_t *ret_files);
