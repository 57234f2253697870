/* SPDX-License-Identifier: MIT */
/* Sizes, ages and counts as people type them. They fail with -EINVAL or -ERANGE, unlogged. */
#pragma once

#include <stdint.h>

/* The lesser of a number of bytes and a part of a file system. */
struct space {
        uint64_t bytes;
        double percent;
};

int quantity_parse_count(const char *text, uint64_t *ret_count);
int quantity_parse_bytes(const char *text, uint64_t *ret_bytes);
int quantity_parse_space(const char *text, struct space *ret_space);
int quantity_parse_age(const char *text, uint64_t *ret_ns);

uint64_t space_in_bytes(struct space space, uint64_t file_system_size);
