/* SPDX-License-Identifier: MIT */
#include "base/bytecache.h"

#include <stdlib.h>

#include "base/buffer.h"

void byte_cache_deinit(struct byte_cache *cache)
{
        for (size_t i = 0; i < cache->n_copies; i++)
                free(cache->copies[i]);
        free(cache->copies);
        rangemap_deinit(&cache->by_key);
}

uint8_t *byte_cache_find(const struct byte_cache *cache, uint64_t key)
{
        const struct range *known = rangemap_first_in(&cache->by_key, key, key + 1);

        return known ? cache->copies[known->value] : NULL;
}

uint8_t *byte_cache_add(struct byte_cache *cache, uint64_t key, struct bytes bytes)
{
        struct range range = { key, key + 1, .value = cache->n_copies };
        uint8_t *copy = malloc(bytes.size);

        if (!copy || ARRAY_APPEND(cache->copies, cache->n_copies, copy) < 0) {
                free(copy);
                return NULL;
        }
        return rangemap_insert(&cache->by_key, &range) < 0 ? NULL
                                                           : memcpy(copy, bytes.data, bytes.size);
}
