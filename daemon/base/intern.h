/* SPDX-License-Identifier: MIT */
/* Numbers each distinct key, from 0. Without memory, the program exits. A zeroed table is empty. */
#pragma once

#include "base/buffer.h"

struct intern {
        struct buffer keys; /* end to end, so keys of one type are an array of it */
        size_t *ends;
        size_t count;
        size_t key_size; /* while all have the same, which spares a look at `ends`; else 0 */

        struct intern_slot *slots;
        size_t n_slots;
};

void intern_deinit(struct intern *table);

/* A key must have no padding. Adding one moves the others. */
uint32_t intern(struct intern *table, const void *key, size_t size);

#define INTERN(table, ...) intern(table, &(__VA_ARGS__), sizeof(__VA_ARGS__))

static inline struct bytes intern_key(const struct intern *table, uint32_t number)
{
        if (table->key_size > 0)
                return (struct bytes){ table->keys.data + number * table->key_size,
                                       table->key_size };

        size_t start = number > 0 ? table->ends[number - 1] : 0;

        return (struct bytes){ table->keys.data + start, table->ends[number] - start };
}

/* For a table of strings. */

static inline uint32_t intern_string(struct intern *table, const char *string)
{
        return intern(table, string, strlen(string) + 1);
}

static inline const char *interned_string(const struct intern *table, uint32_t number)
{
        return (const char *)intern_key(table, number).data;
}

/* For a table of lists of numbers. */

struct numbers {
        const uint32_t *at;
        size_t count;
};

static inline struct numbers interned_numbers(const struct intern *table, uint32_t number)
{
        struct bytes key = intern_key(table, number);

        return (struct numbers){ (const uint32_t *)key.data, key.size / sizeof(uint32_t) };
}
