/* SPDX-License-Identifier: MIT */
#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/macro.h"

#define ARRAY_CAPACITY_MIN 8

void buffer_deinit(struct buffer *buffer)
{
        free(buffer->data);
        *buffer = (struct buffer){ 0 };
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
        if (buffer->failed)
                return NULL;

        if (!buffer->data || size > buffer->capacity - buffer->size) {
                size_t capacity = max_u64(buffer->size + size + 256, 2 * buffer->capacity);
                uint8_t *data = size < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;

                if (!data) {
                        buffer->failed = true;
                        return NULL;
                }
                buffer->data = data;
                buffer->capacity = capacity;
        }
        buffer->size += size;
        return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
        void *end = size > 0 ? buffer_extend(buffer, size) : NULL;

        if (end)
                memcpy(end, data, size);
}

void buffer_pad(struct buffer *buffer, size_t alignment)
{
        size_t size = align_up(buffer->size, alignment) - buffer->size;
        void *end = size > 0 ? buffer_extend(buffer, size) : NULL;

        if (end)
                memset(end, 0, size);
}

void buffer_set(struct buffer *buffer, size_t offset, const void *data, size_t size)
{
        if (!buffer->failed)
                memcpy(buffer->data + offset, data, size);
}

int array_grow(void *array_pointer, size_t count, size_t element_size)
{
        void **array = array_pointer;

        /* The capacity is not stored: it is the next power of two. */
        if (*array && (count < ARRAY_CAPACITY_MIN || (count & (count - 1)) != 0))
                return 0;

        void *grown = reallocarray(*array, max_u64(2 * count, ARRAY_CAPACITY_MIN), element_size);
        if (!grown)
                return -ENOMEM;
        *array = grown;
        return 0;
}
