/* SPDX-License-Identifier: MIT */
/* A file that appears under its name whole, or not at all. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* A zeroed one may be released. */
struct new_file {
        int fd;
        const char *path; /* may be changed, within its directory, until the commit */
        char *temporary;  /* NULL while it has no name, so that even a kill leaves nothing */
        FILE *stream;     /* on `fd`, or NULL */
};

/* Borrows `path`. The mode is subject to the umask. */
int new_file_init(struct new_file *file, const char *path, unsigned mode);

/* Replaces whatever has the name. */
int new_file_commit(struct new_file *file);

/* Fails with -EEXIST instead. */
int new_file_commit_unless_taken(struct new_file *file);
void new_file_deinit(struct new_file *file);

/* For ON_OUT_OF_MEMORY(). */
static inline void new_file_abandon(void *file)
{
        new_file_deinit(file);
}

/* The same for a file that the user named: with a stream, for its owner alone, and logging. */
int new_file_init_output(struct new_file *file, const char *path);
int new_file_commit_output(struct new_file *file);

/* Whether an output at `path` would take the place of the file `input`. */
bool new_file_would_replace(const char *path, const char *input);
