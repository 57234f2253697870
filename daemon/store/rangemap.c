/* SPDX-License-Identifier: MIT */
#include "store/rangemap.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/macro.h"

#define BLOCK_CAPACITY_MIN 4U
#define BLOCK_CAPACITY_MAX 128U
#define PREFETCH_STRIDE 4U
#define PREFETCH_FROM_BLOCKS 256U

/* Never empty. */
struct rangemap_block {
        uint64_t end; /* of its last range */
        struct range *ranges;
        uint32_t count;
        uint32_t capacity;
};

/* A range's place; `block` is n_blocks for the place after the last. */
struct place {
        size_t block;
        uint32_t index;
};

void rangemap_deinit(struct rangemap *map)
{
        for (size_t i = 0; i < map->n_blocks; i++)
                free(map->blocks[i].ranges);
        free(map->blocks);
        *map = (struct rangemap){ 0 };
}

static struct place find_next(const struct rangemap *map, uint64_t address)
{
        struct place place = { 0 };

        if (map->n_blocks == 0 || map->blocks[map->n_blocks - 1].end <= address)
                return (struct place){ .block = map->n_blocks };

        for (size_t n = map->n_blocks; n > 1; n -= n / 2)
                place.block += map->blocks[place.block + n / 2 - 1].end <= address ? n / 2 : 0;

        const struct rangemap_block *block = &map->blocks[place.block];

        /* In a large map the block is in no cache. This lets the first probes wait for memory
         * together. */
        if (map->n_blocks >= PREFETCH_FROM_BLOCKS)
                for (uint32_t i = PREFETCH_STRIDE - 1; i < block->count; i += PREFETCH_STRIDE)
                        __builtin_prefetch(&block->ranges[i].end);
        for (uint32_t n = block->count; n > 1; n -= n / 2)
                place.index += block->ranges[place.index + n / 2 - 1].end <= address ? n / 2 : 0;
        return place;
}

const struct range *rangemap_next(const struct rangemap *map, uint64_t address)
{
        struct place place = find_next(map, address);

        return place.block < map->n_blocks ? &map->blocks[place.block].ranges[place.index] : NULL;
}

static int block_resize(struct rangemap_block *block, uint32_t capacity)
{
        struct range *ranges = reallocarray(block->ranges, capacity, sizeof(*ranges));

        if (!ranges)
                return -ENOMEM;
        block->ranges = ranges;
        block->capacity = capacity;
        return 0;
}

static int add_block(struct rangemap *map, size_t position, const struct range *ranges,
                     uint32_t count)
{
        struct rangemap_block block = { .end = ranges[count - 1].end, .count = count };

        if (array_grow(&map->blocks, map->n_blocks, sizeof(block)) < 0 ||
            block_resize(&block, (uint32_t)max_u64(count, BLOCK_CAPACITY_MIN)) < 0)
                return -ENOMEM;

        memcpy(block.ranges, ranges, count * sizeof(*ranges));
        memmove(&map->blocks[position + 1], &map->blocks[position],
                (map->n_blocks++ - position) * sizeof(block));
        map->blocks[position] = block;
        return 0;
}

/* Halves the full block at `place`, which then follows its range. */
static int split_block(struct rangemap *map, struct place *place)
{
        const uint32_t half = BLOCK_CAPACITY_MAX / 2;

        int r = add_block(map, place->block + 1, &map->blocks[place->block].ranges[half], half);
        if (r < 0)
                return r;

        struct rangemap_block *block = &map->blocks[place->block];
        block->count = half;
        block->end = block->ranges[half - 1].end;
        if (place->index >= half)
                *place = (struct place){ place->block + 1, place->index - half };
        return 0;
}

int rangemap_insert(struct rangemap *map, const struct range *range)
{
        struct place place = find_next(map, range->start);

        if (place.block == map->n_blocks) {
                if (place.block == 0 || map->blocks[place.block - 1].count == BLOCK_CAPACITY_MAX)
                        return add_block(map, place.block, range, 1);
                place.block--;
                place.index = map->blocks[place.block].count;
        } else if (map->blocks[place.block].count == BLOCK_CAPACITY_MAX &&
                   split_block(map, &place) < 0) {
                return -ENOMEM;
        }

        struct rangemap_block *block = &map->blocks[place.block];
        if (block->count == block->capacity && block_resize(block, 2 * block->capacity) < 0)
                return -ENOMEM;

        memmove(&block->ranges[place.index + 1], &block->ranges[place.index],
                (block->count++ - place.index) * sizeof(*range));
        block->ranges[place.index] = *range;
        block->end = block->ranges[block->count - 1].end;
        return 0;
}

void rangemap_remove(struct rangemap *map, uint64_t address)
{
        struct place place = find_next(map, address);
        struct rangemap_block *block = &map->blocks[place.block];
        if (block->count == 1) {
                free(block->ranges);
                memmove(block, block + 1, (--map->n_blocks - place.block) * sizeof(*block));
                return;
        }

        memmove(&block->ranges[place.index], &block->ranges[place.index + 1],
                (--block->count - place.index) * sizeof(*block->ranges));
        block->end = block->ranges[block->count - 1].end;
        if (block->capacity > BLOCK_CAPACITY_MIN && block->count <= block->capacity / 3)
                (void)block_resize(block, block->capacity / 2);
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

int rangemap_cover(struct rangemap *map, uint64_t start, uint64_t end)
{
        struct range merged = { .start = start, .end = end };

        if (start >= end)
                return 0;
        for (struct place place;
             (place = find_next(map, max_u64(start, 1) - 1)).block < map->n_blocks;) {
                const struct range *old = &map->blocks[place.block].ranges[place.index];

                if (old->start > end)
                        break;
                if (old->start <= start && end <= old->end)
                        return 0;
                merged.start = min_u64(merged.start, old->start);
                merged.end = max_u64(merged.end, old->end);
                rangemap_remove(map, old->start);
        }
        return rangemap_insert(map, &merged);
}
