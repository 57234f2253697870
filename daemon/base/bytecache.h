/* SPDX-License-Identifier: MIT */
/* Lasting copies by a number, for a reader that hands out views. A zeroed cache is empty. */
#pragma once

#include "base/bytes.h"
#include "base/rangemap.h"

struct byte_cache {
        struct rangemap by_key; /* to an index in `copies` */
        uint8_t **copies;
        size_t n_copies;
};

void byte_cache_deinit(struct byte_cache *cache);

/* NULL if the key has no copy. */
uint8_t *byte_cache_find(const struct byte_cache *cache, uint64_t key);

/* The key must have no copy yet. NULL without memory. */
uint8_t *byte_cache_add(struct byte_cache *cache, uint64_t key, struct bytes bytes);
