/* SPDX-License-Identifier: MIT */
/* perf's build-id cache, where it finds our files after their folder has moved. */
#pragma once

#include "elf/objects.h"

/*
 * Adds files to the cache of their owner, whose ids are both -1 if that is us, and removes those of
 * ours that have expired. It only warns of a failure.
 */
void buildid_cache_add(const struct object *files, size_t n_files, uid_t owner, gid_t group);
