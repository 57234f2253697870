/* SPDX-License-Identifier: MIT */
#include "address-map.h"

#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct pair {
        const void *address;
        char value[];
};

static int compare(const void *left, const void *right)
{
        uintptr_t a = (uintptr_t)((const struct pair *)left)->address,
                  b = (uintptr_t)((const struct pair *)right)->address;

        return (a > b) - (a < b);
}

static struct pair *find_pair(const struct address_map *map, const void *address)
{
        struct pair **node = tfind(&(struct pair){ address }, &map->tree, compare);

        return node ? *node : NULL;
}

void address_map_put(struct address_map *map, const void *address, const void *value, size_t size)
{
        struct pair *pair = malloc(sizeof(*pair) + size);

        address_map_remove(map, address);
        if (!pair)
                return;
        pair->address = address;
        memcpy(pair->value, value, size);
        if (!tsearch(pair, &map->tree, compare))
                free(pair);
}

const void *address_map_find(const struct address_map *map, const void *address)
{
        const struct pair *pair = find_pair(map, address);

        return pair ? pair->value : NULL;
}

void address_map_remove(struct address_map *map, const void *address)
{
        struct pair *pair = find_pair(map, address);

        if (pair)
                tdelete(pair, &map->tree, compare);
        free(pair);
}
