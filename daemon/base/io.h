/* SPDX-License-Identifier: MIT */
/* Whole reads and writes. Nothing here logs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <sys/un.h>

#include "base/bytes.h"

/* Fails with -ENODATA at the end of the file. */
int io_read_at(int fd, void *data, size_t size, uint64_t offset);
int io_write_at(int fd, const void *data, size_t size, uint64_t offset);

/* Between two files of one file system. */
int io_copy(int from_fd, uint64_t offset, uint64_t size, int to_fd, uint64_t to_offset);

/* Reads the start of a small file, as a string without its final newline. */
int io_read_text(int dir_fd, const char *path, char *text, size_t size);

static inline bool io_is_same_file(const struct stat *a, const struct stat *b)
{
        return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether it is a file in ordinary memory, not in huge pages. This waits for no file system. */
bool io_is_plain_memfd(int fd);

/* Like mkdir -p. The second makes only those above `path`. */
int io_make_directories(const char *path);
int io_make_parents(const char *path);

/* Follows no symbolic link, and stays on one file system. */
int io_remove_tree(const char *path);

int io_socket_address(const char *path, struct sockaddr_un *ret_address);

#define IO_FDS_MAX 3

/* One message with up to so many descriptors. It raises no SIGPIPE. */
int io_send(int fd, const void *message, size_t size, const int *fds, size_t n_fds);

/* A regular file, mapped read-only as it was when opened. A zeroed one is empty. */
struct mapped_file {
        const uint8_t *data;
        size_t size;
        uid_t owner;
};

int mapped_file_init(struct mapped_file *file, int dir_fd, const char *path);
int mapped_file_init_fd(struct mapped_file *file, int fd);

/* The same as a private copy, for a file that may shrink: a mapping would then fault. */
int mapped_file_init_copy(struct mapped_file *file, int dir_fd, const char *path);

void mapped_file_deinit(struct mapped_file *file);

static inline struct bytes mapped_file_bytes(const struct mapped_file *file)
{
        return (struct bytes){ file->data, file->size };
}
