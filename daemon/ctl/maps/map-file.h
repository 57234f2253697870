/* SPDX-License-Identifier: MIT */
/* Opening another process's perf map. Anyone may make files in /tmp, and nobody removes them. */
#pragma once

#include "base/error.h"
#include "ctl/process/target.h"

/*
 * Returns a descriptor. Fails with -ENOENT if the process has written none so far, and with -EPERM
 * for a file that cannot be trusted. `ret_foreign` is how many bytes may be an earlier process's.
 */
int map_file_open(const struct target *target, uint64_t *ret_foreign, struct error *error);
