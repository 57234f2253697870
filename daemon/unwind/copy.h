/* SPDX-License-Identifier: MIT */
/*
 * Copies of the files that processes have mapped. Unlike a mapping, a copy stays as it is when its
 * owner rewrites the file or cuts it short. Each takes the memory that it needs from `*room`, and
 * needs mapped_file_deinit() even after a failure.
 */
#pragma once

#include <sys/types.h>

#include "base/io.h"

/* The sections for debuggers, which may be most of it, read as zeros. */
bool copy_from_file(struct mapped_file *copy, int fd, uint64_t size, uint64_t *room);

/*
 * A file that has been deleted, as by an upgrade, lives on in the processes that have it mapped.
 * This has the parts that one maps and cannot write, at their offsets in the file. `inode` may be
 * 0. False if it has none, or if the caller may not read its memory.
 */
bool copy_from_process(struct mapped_file *copy, pid_t pid, const char *path, uint64_t inode,
                       uint64_t *room);
