/* SPDX-License-Identifier: MIT */
/* Growing memory: bytes, and arrays. A zeroed buffer is empty. */
#pragma once

#include <stdlib.h>

#include "base/bytes.h"

/* After an allocation fails, appending does nothing, so `failed` can be checked once at the end. */
struct buffer {
        uint8_t *data;
        size_t size;
        size_t capacity;
        bool failed;
};

void buffer_deinit(struct buffer *buffer);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
        return (struct bytes){ buffer->data, buffer->size };
}

/* Returns the `size` new bytes, uninitialised, or NULL. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);

/* The low 32 bits, in this machine's byte order. */
static inline void buffer_append_u32(struct buffer *buffer, uint64_t value)
{
        buffer_append(buffer, &(uint32_t){ (uint32_t)value }, sizeof(uint32_t));
}

/* Appends zeros up to a multiple of `alignment`, a power of two. */
void buffer_pad(struct buffer *buffer, size_t alignment);

/* Overwrites bytes that were appended before. */
void buffer_set(struct buffer *buffer, size_t offset, const void *data, size_t size);

/* Makes room for one more element in an array that only this function has grown. */
int array_grow(void *array_pointer, size_t count, size_t element_size);

/* Yields 0 or -ENOMEM. */
#define ARRAY_APPEND(array, count, ...)                                                            \
        ({                                                                                         \
                int r_ = array_grow(&(array), count, sizeof(typeof(*(array))));                    \
                if (r_ == 0)                                                                       \
                        (array)[(count)++] = __VA_ARGS__;                                          \
                r_;                                                                                \
        })

/* Unlike qsort(), this takes the NULL of an array that nothing was appended to. */
#define ARRAY_SORT(array, count, compare)                                                          \
        ((array) ? qsort(array, count, sizeof(*(array)), compare) : (void)0)
