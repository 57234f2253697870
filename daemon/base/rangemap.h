/* SPDX-License-Identifier: MIT */
/*
 * Address ranges that do not overlap, in order. Each operation takes logarithmic time, and is
 * fastest for the rising addresses of a JIT. A zeroed map is empty.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct range {
        uint64_t start;
        uint64_t end;
        uint64_t time; /* these two are the user's */
        uint64_t value;
};

struct rangemap_node {
        union rangemap_item *items;
        uint64_t end; /* of its last range */
        uint32_t count;
        uint16_t capacity;
        uint16_t latest; /* the item that an insertion last went to; only a guess for a search */
};

struct rangemap {
        struct rangemap_node root;
        unsigned height; /* 0 if the root is a leaf */
};

void rangemap_deinit(struct rangemap *map);

/* The results of these three are NULL if there is none, and last until the map changes. */

/* The first range that ends above `address`. */
const struct range *rangemap_next(const struct rangemap *map, uint64_t address);

static inline const struct range *rangemap_first_in(const struct rangemap *map, uint64_t start,
                                                    uint64_t end)
{
        const struct range *range =
                start < end && start < map->root.end ? rangemap_next(map, start) : NULL;

        return range && range->start < end ? range : NULL;
}

static inline const struct range *rangemap_at(const struct rangemap *map, uint64_t address)
{
        return rangemap_first_in(map, address, address + 1);
}

/* The body must not change the map. */
#define RANGEMAP_FOREACH(range, map)                                                               \
        for ((range) = rangemap_next(map, 0); (range); (range) = rangemap_next(map, (range)->end))

/* The range must not be empty. It must be free, or have the bounds of one that it replaces. */
int rangemap_insert(struct rangemap *map, const struct range *range);

/* Removes the range that holds `address`, which must exist. */
void rangemap_remove(struct rangemap *map, uint64_t address);

/* Removes, whole, each range that overlaps these addresses. */
void rangemap_remove_all_in(struct rangemap *map, uint64_t start, uint64_t end);

/* Takes [start, end) out of one range that it overlaps. A remainder without memory is lost. */
int rangemap_cut(struct rangemap *map, struct range range, uint64_t start, uint64_t end);

/* Gives its addresses to `range`, which may be empty. Those that had them keep the rest. */
int rangemap_assign(struct rangemap *map, struct range range);

/* For a map that is only a set of addresses: adds these, merging with whatever they touch. */
int rangemap_cover(struct rangemap *map, uint64_t start, uint64_t end);
