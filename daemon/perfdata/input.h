/* SPDX-License-Identifier: MIT */
/* The file that a recording is read from. Each failure sets `error`, and names the file. */
#pragma once

#include <limits.h>

#include "base/buffer.h"
#include "base/error.h"
#include "perfdata/format.h"

struct input {
        int fd; /* for its owner to close, even after a failure */
        char name[PATH_MAX];
        uint64_t size;
        uint64_t modified; /* in nanoseconds since 1970 */
        struct error *error;
};

/* Whether it is a regular file that begins as one does. */
bool input_is_recording(int dir_fd, const char *path);

/* `path` may be "-" or a pipe, which is then copied to an unnamed file in `scratch_dir`. */
int input_init(struct input *input, const char *path, const char *scratch_dir, struct error *error);

int input_damaged(const struct input *input, uint64_t offset, const char *format, ...) PRINTF(3, 4);

int input_check_section(const struct input *input, struct file_section section, const char *what);
int input_read(const struct input *input, void *data, size_t size, uint64_t offset);

/* Replaces what the buffer held. */
int input_load(const struct input *input, struct file_section section, const char *what,
               struct buffer *buffer);
