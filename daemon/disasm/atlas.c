/* SPDX-License-Identifier: MIT */
#include "disasm/atlas.h"

#include "base/macro.h"

/*
 * A version is filed under its pivot: the address at which it crosses the middle of the smallest
 * aligned block that holds it, or its only byte. Versions with one pivot overlap, so at most one is
 * live at a time. And an address lies in one block of each size, so it has few pivots to try.
 */
struct atlas_entry {
        uint64_t pivot;
        const struct version *version;
};

/* Half the size of that block; 0 for a single byte. */
static uint64_t half_block(uint64_t address, uint64_t size)
{
        uint64_t differing = address ^ sum_u64(address, size - 1);

        return differing ? UINT64_C(1) << (63 - __builtin_clzll(differing)) : 0;
}

static uint64_t pivot_of(uint64_t address, uint64_t half)
{
        return half ? (address | half) & -half : address;
}

#define DIGIT_BITS 11
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

/* A radix sort on the bits that differ: qsort() is too slow for a million. */
static int sort_by_pivot(struct atlas *atlas, uint64_t differing)
{
        CLEANUP(freep) struct atlas_entry *spare = calloc(atlas->n_entries + 1, sizeof(*spare));

        if (!spare)
                return -ENOMEM;

        while (differing != 0) {
                struct atlas_entry *entries = atlas->entries;
                int shift = __builtin_ctzll(differing);
                size_t places[DIGIT_MASK + 2] = { 0 };

                for (size_t i = 0; i < atlas->n_entries; i++)
                        places[(entries[i].pivot >> shift & DIGIT_MASK) + 1]++;
                for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
                        places[digit] += places[digit - 1];
                for (size_t i = 0; i < atlas->n_entries; i++)
                        spare[places[entries[i].pivot >> shift & DIGIT_MASK]++] = entries[i];

                atlas->entries = spare;
                spare = entries;
                differing &= ~((uint64_t)DIGIT_MASK << shift);
        }
        return 0;
}

static int compare_begins(const void *left, const void *right)
{
        const struct atlas_entry *a = left, *b = right;

        return compare_u64(a->version->begin, b->version->begin);
}

static void sort_ties_by_time(struct atlas *atlas)
{
        struct atlas_entry *entries = atlas->entries;

        for (size_t first = 0, end = 0; first < atlas->n_entries; first = end) {
                while (end < atlas->n_entries && entries[end].pivot == entries[first].pivot)
                        end++;
                if (end - first > 1)
                        qsort(entries + first, end - first, sizeof(*entries), compare_begins);
        }
}

int atlas_init(struct atlas *atlas, const struct history *history)
{
        const struct timeline *timeline = &history->timeline;
        struct atlas_entry *entries = calloc(timeline->n_versions + 1, sizeof(*entries));
        uint64_t previous = 0, differing = 0;
        bool sorted = true;

        *atlas = (struct atlas){ history, history_latest(history), entries, 0, 0 };
        if (!entries)
                return -ENOMEM;

        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];
                uint64_t address = code_address(history, version->address);

                if (version->begin >= version->end || version->size == 0)
                        continue;

                uint64_t half = half_block(address, version->size), pivot = pivot_of(address, half);

                entries[atlas->n_entries++] = (struct atlas_entry){ pivot, version };
                atlas->halves |= half;
                differing |= pivot ^ entries[0].pivot;
                sorted &= previous <= pivot;
                previous = pivot;
        }
        if (!sorted && sort_by_pivot(atlas, differing) < 0)
                return -ENOMEM;
        sort_ties_by_time(atlas);
        return 0;
}

void atlas_deinit(struct atlas *atlas)
{
        free(STEAL(atlas->entries));
}

/* Of the versions with one pivot, only the last that began by `time` can be live. */
static const struct version *find_live(const struct atlas *atlas, uint64_t pivot, uint64_t time)
{
        size_t low = 0, high = atlas->n_entries;

        while (low < high) {
                size_t middle = low + (high - low) / 2;
                const struct atlas_entry *entry = &atlas->entries[middle];

                if (entry->pivot < pivot ||
                    (entry->pivot == pivot && entry->version->begin <= time))
                        low = middle + 1;
                else
                        high = middle;
        }
        return low > 0 && version_is_live(atlas->entries[low - 1].version, time)
                       ? atlas->entries[low - 1].version
                       : NULL;
}

const struct version *atlas_lookup(const struct atlas *atlas, uint64_t address, uint64_t time)
{
        /* The last round, with no half left, is for functions of one byte. */
        for (uint64_t halves = atlas->halves;; halves &= halves - 1) {
                const struct version *version =
                        find_live(atlas, pivot_of(address, halves & -halves), time);

                if (version &&
                    address - code_address(atlas->history, version->address) < version->size)
                        return version;
                if (halves == 0)
                        return NULL;
        }
}
