/* SPDX-License-Identifier: MIT */
/* A file that appears under its name whole, or not at all. Nothing here logs. */
#pragma once

struct new_file {
        int fd;           /* -1 in one that has not begun */
        const char *path; /* may be changed, within its directory, until the commit */
        char *temporary;  /* NULL while it has no name, so that even a kill leaves nothing */
};

/* Borrows `path`. The mode is subject to the umask. */
int new_file_init(struct new_file *file, const char *path, unsigned mode);

/* Replaces whatever has the name. */
int new_file_commit(struct new_file *file);
void new_file_deinit(struct new_file *file);
