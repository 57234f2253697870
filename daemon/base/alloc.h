/* SPDX-License-Identifier: MIT */
/* Allocation that exits when it fails, for jitdumpctl. The daemon must not use it. */
#pragma once

#include <stdlib.h>

#include "base/buffer.h"
#include "base/log.h"

static inline void exit_unless_allocated(bool succeeded)
{
        if (succeeded)
                return;
        log_error("out of memory");
        exit(EXIT_FAILURE);
}

/* For the result of any function that allocates. */
static inline void *allocated(void *pointer)
{
        exit_unless_allocated(pointer != NULL);
        return pointer;
}

/* Never NULL, even for no elements. */
static inline void *xcalloc(size_t count, size_t size)
{
        return allocated(calloc(count ?: 1, size));
}

#define XAPPEND(array, count, ...)                                                                 \
        exit_unless_allocated(ARRAY_APPEND(array, count, __VA_ARGS__) == 0)
