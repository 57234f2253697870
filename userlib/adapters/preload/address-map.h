/* SPDX-License-Identifier: MIT */
/* Small values by an address. The caller serialises the calls. A zeroed map is empty. */
#pragma once

#include <stddef.h>

struct address_map {
        void *tree;
};

/* Keeps a copy, in place of any earlier value. Without memory it only forgets that. */
void address_map_put(struct address_map *map, const void *address, const void *value, size_t size);

/* NULL if it has none. The value is aligned as a pointer is, and lasts until it is replaced. */
const void *address_map_find(const struct address_map *map, const void *address);

void address_map_remove(struct address_map *map, const void *address);
