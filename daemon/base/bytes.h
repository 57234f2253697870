/* SPDX-License-Identifier: MIT */
/* A view of memory that someone else owns, and bounds-checked reading from its front. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
        const uint8_t *data;
        size_t size;
};

static inline struct bytes bytes_of_string(const char *string)
{
        return (struct bytes){ (const uint8_t *)string, strlen(string) };
}

/* Each of these takes nothing and returns false if too little is left. */

static inline bool bytes_take(struct bytes *bytes, uint64_t size, struct bytes *ret_front)
{
        if (size > bytes->size)
                return false;
        *ret_front = (struct bytes){ bytes->data, size };
        if (size > 0)
                *bytes = (struct bytes){ bytes->data + size, bytes->size - size };
        return true;
}

static inline bool bytes_skip(struct bytes *bytes, uint64_t size)
{
        struct bytes skipped;

        return bytes_take(bytes, size, &skipped);
}

/* Copies, so the bytes need no alignment. */
static inline bool bytes_read(struct bytes *bytes, void *value, size_t size)
{
        if (size > bytes->size)
                return false;
        memcpy(value, bytes->data, size);
        return bytes_skip(bytes, size);
}

/* Takes a string and its NUL, and returns it without. */
static inline bool bytes_take_string(struct bytes *bytes, struct bytes *ret_string)
{
        const uint8_t *nul = bytes->size > 0 ? memchr(bytes->data, '\0', bytes->size) : NULL;

        return nul && bytes_take(bytes, (size_t)(nul - bytes->data), ret_string) &&
               bytes_skip(bytes, 1);
}

/* For a structure that grows over versions: what is absent reads as zeros, the excess is left. */
static inline void bytes_read_padded(struct bytes bytes, void *value, size_t size)
{
        if (bytes.size >= size) {
                memcpy(value, bytes.data, size);
                return;
        }
        memset(value, 0, size);
        if (bytes.size > 0)
                memcpy(value, bytes.data, bytes.size);
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
        return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Returns whether they began with it. */
static inline bool bytes_skip_prefix(struct bytes *bytes, const char *prefix)
{
        size_t size = strlen(prefix);

        return bytes->size >= size && memcmp(bytes->data, prefix, size) == 0 &&
               bytes_skip(bytes, size);
}

#define BYTES_HASH_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a: for telling things apart, not against an adversary. */
static inline uint64_t bytes_hash_more(uint64_t hash, struct bytes bytes)
{
        for (size_t i = 0; i < bytes.size; i++)
                hash = (hash ^ bytes.data[i]) * UINT64_C(0x100000001b3);
        return hash;
}

static inline uint64_t bytes_hash(struct bytes bytes)
{
        return bytes_hash_more(BYTES_HASH_START, bytes);
}
