/* SPDX-License-Identifier: MIT */
/* A B+ tree whose nodes are arrays that grow and shrink. None is empty. */
#include "base/rangemap.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/macro.h"

#define CAPACITY_MIN 2U
#define CAPACITY_MAX 32U
#define STRIDE 4U

/* A leaf's items are ranges, and those of other nodes are nodes. Either says where it ends. */
union rangemap_item {
        struct range range;
        struct rangemap_node node;
};

_Static_assert(offsetof(struct range, end) == offsetof(struct rangemap_node, end),
               "one search serves every level");

static void node_deinit(struct rangemap_node *node, unsigned height)
{
        for (uint32_t i = 0; height > 0 && i < node->count; i++)
                node_deinit(&node->items[i].node, height - 1);
        free(node->items);
}

void rangemap_deinit(struct rangemap *map)
{
        node_deinit(&map->root, map->height);
        *map = (struct rangemap){ 0 };
}

static uint32_t node_scan(const struct rangemap_node *node, uint64_t address)
{
        uint32_t group = 0;

        /* Unlike the loads of a binary search, those of each loop can wait for memory together. */
        for (uint32_t i = STRIDE - 1; i < node->count; i += STRIDE)
                group += node->items[i].range.end <= address ? STRIDE : 0;

        uint32_t index = group;
        for (uint32_t i = group; i < min_u64(group + STRIDE, node->count) - 1; i++)
                index += node->items[i].range.end <= address;
        return index;
}

/* The index of the first item that ends above `address`, or the count. */
static inline uint32_t node_search(const struct rangemap_node *node, uint64_t address)
{
        if (node->end <= address)
                return node->count;

        /* A JIT's next function mostly lies where its last one does, or just after. */
        const union rangemap_item *items = node->items;
        uint32_t guess = node->latest < node->count ? node->latest : 0;

        guess += items[guess].range.end <= address;
        if (items[guess].range.end > address &&
            (guess == 0 || items[guess - 1].range.end <= address))
                return guess;
        return node_scan(node, address);
}

const struct range *rangemap_next(const struct rangemap *map, uint64_t address)
{
        const struct rangemap_node *node = &map->root;

        if (node->end <= address)
                return NULL;
        for (unsigned height = map->height; height > 0; height--)
                node = &node->items[node_search(node, address)].node;
        return &node->items[node_search(node, address)].range;
}

static int node_resize(struct rangemap_node *node, uint32_t capacity)
{
        union rangemap_item *items = reallocarray(node->items, capacity, sizeof(*items));

        if (!items)
                return -ENOMEM;
        node->items = items;
        node->capacity = (uint16_t)capacity;
        return 0;
}

static void node_update_end(struct rangemap_node *node)
{
        node->end = node->count > 0 ? node->items[node->count - 1].range.end : 0;
}

static int node_add(struct rangemap_node *node, uint32_t index, union rangemap_item item)
{
        if ((!node->items || node->count == node->capacity) &&
            node_resize(node, node->items ? 2 * node->capacity : CAPACITY_MIN) < 0)
                return -ENOMEM;

        memmove(&node->items[index + 1], &node->items[index],
                (node->count++ - index) * sizeof(item));
        node->items[index] = item;
        node_update_end(node);
        return 0;
}

/* Makes room in a full child. Rising addresses never come back, so they leave it nearly full. */
static int node_split_child(struct rangemap_node *node, uint32_t index, uint64_t address)
{
        const struct rangemap_node *full = &node->items[index].node;
        uint32_t n_moved = full->end <= address ? CAPACITY_MIN : CAPACITY_MAX / 2;
        struct rangemap_node upper = { .count = n_moved, .end = full->end };

        if (node_resize(&upper, n_moved) < 0)
                return -ENOMEM;
        for (uint32_t i = 0; i < n_moved; i++)
                upper.items[i] = full->items[CAPACITY_MAX - n_moved + i];
        if (node_add(node, index + 1, (union rangemap_item){ .node = upper }) < 0) {
                free(upper.items);
                return -ENOMEM;
        }

        node->items[index].node.count -= n_moved;
        node_update_end(&node->items[index].node);
        return 0;
}

/* The node is not full. */
static int node_insert(struct rangemap_node *node, unsigned height, const struct range *range)
{
        uint32_t index = node_search(node, range->start);

        node->latest = (uint16_t)(index - (height > 0 && index == node->count));
        if (height == 0 && node->items && index < node->count &&
            node->items[index].range.end == range->end) {
                node->items[index].range = *range;
                return 0;
        }
        if (height == 0)
                return node_add(node, index, (union rangemap_item){ .range = *range });

        index = node->latest;
        if (node->items[index].node.count == CAPACITY_MAX) {
                if (node_split_child(node, index, range->start) < 0)
                        return -ENOMEM;
                index += node->items[index].node.end <= range->start;
        }

        int r = node_insert(&node->items[index].node, height - 1, range);
        node_update_end(node);
        return r;
}

int rangemap_insert(struct rangemap *map, const struct range *range)
{
        if (map->root.count == CAPACITY_MAX) {
                struct rangemap_node root = { 0 };

                if (node_add(&root, 0, (union rangemap_item){ .node = map->root }) < 0)
                        return -ENOMEM;
                *map = (struct rangemap){ root, map->height + 1 };
        }
        return node_insert(&map->root, map->height, range);
}

static void node_drop(struct rangemap_node *node, uint32_t index)
{
        memmove(&node->items[index], &node->items[index + 1],
                (--node->count - index) * sizeof(*node->items));
}

/* Joins a child with the one before it, if both are sparse and there is memory. */
static void node_merge_children(struct rangemap_node *node, uint32_t index)
{
        if (index == 0 || index >= node->count)
                return;

        struct rangemap_node *lower = &node->items[index - 1].node;
        const struct rangemap_node *upper = &node->items[index].node;
        uint32_t count = lower->count + upper->count, capacity = CAPACITY_MIN;

        while (capacity < count)
                capacity *= 2;
        if (count > CAPACITY_MAX / 2 || node_resize(lower, capacity) < 0)
                return;

        memcpy(&lower->items[lower->count], upper->items, upper->count * sizeof(*upper->items));
        lower->count = count;
        lower->end = upper->end;
        free(upper->items);
        node_drop(node, index);
}

/* Returns whether that was its last range, and its array is freed. */
static bool node_remove(struct rangemap_node *node, unsigned height, uint64_t address)
{
        uint32_t index = node_search(node, address);

        if (height == 0 || node_remove(&node->items[index].node, height - 1, address)) {
                node_drop(node, index);
        } else {
                node_merge_children(node, index + 1);
                node_merge_children(node, index);
        }
        if (node->count == 0) {
                free(node->items);
                return true;
        }

        node_update_end(node);
        if (node->count <= node->capacity / 3)
                (void)node_resize(node, node->capacity / 2);
        return false;
}

void rangemap_remove(struct rangemap *map, uint64_t address)
{
        if (node_remove(&map->root, map->height, address))
                *map = (struct rangemap){ 0 };

        while (map->height > 0 && map->root.count == 1) {
                union rangemap_item *items = map->root.items;

                *map = (struct rangemap){ items[0].node, map->height - 1 };
                free(items);
        }
}

void rangemap_remove_all_in(struct rangemap *map, uint64_t start, uint64_t end)
{
        for (const struct range *range; (range = rangemap_first_in(map, start, end));)
                rangemap_remove(map, range->start);
}

int rangemap_cut(struct rangemap *map, struct range range, uint64_t start, uint64_t end)
{
        struct range below = range, above = range;

        rangemap_remove(map, range.start);
        below.end = start;
        above.start = end;

        int r_below = below.start < below.end ? rangemap_insert(map, &below) : 0;
        int r_above = above.start < above.end ? rangemap_insert(map, &above) : 0;
        return r_below ?: r_above;
}

int rangemap_assign(struct rangemap *map, struct range range)
{
        for (const struct range *old; (old = rangemap_first_in(map, range.start, range.end));)
                if (rangemap_cut(map, *old, range.start, range.end) < 0)
                        return -ENOMEM;
        return range.start < range.end ? rangemap_insert(map, &range) : 0;
}

int rangemap_cover(struct rangemap *map, uint64_t start, uint64_t end)
{
        struct range merged = { .start = start, .end = end };

        if (start >= end)
                return 0;
        for (const struct range *old;
             (old = rangemap_next(map, max_u64(start, 1) - 1)) && old->start <= end;) {
                if (old->start <= start && end <= old->end)
                        return 0;
                merged.start = min_u64(merged.start, old->start);
                merged.end = max_u64(merged.end, old->end);
                rangemap_remove(map, old->start);
        }
        return rangemap_insert(map, &merged);
}
