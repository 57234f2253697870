/* SPDX-License-Identifier: MIT */
#include "disasm/atlas.h"

#include "base/macro.h"

struct atlas_entry {
        uint64_t address;
        uint64_t reach; /* the highest end of this and all earlier entries */
        const struct version *version;
};

#define DIGIT_BITS 11
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

/* A radix sort on the bits that differ: qsort() is too slow for a million. */
static int sort_by_address(struct atlas *atlas, uint64_t differing)
{
        CLEANUP(freep) struct atlas_entry *spare = calloc(atlas->n_entries + 1, sizeof(*spare));

        if (!spare)
                return -ENOMEM;

        while (differing != 0) {
                struct atlas_entry *entries = atlas->entries;
                int shift = __builtin_ctzll(differing);
                size_t places[DIGIT_MASK + 2] = { 0 };

                for (size_t i = 0; i < atlas->n_entries; i++)
                        places[(entries[i].address >> shift & DIGIT_MASK) + 1]++;
                for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
                        places[digit] += places[digit - 1];
                for (size_t i = 0; i < atlas->n_entries; i++)
                        spare[places[entries[i].address >> shift & DIGIT_MASK]++] = entries[i];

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
                while (end < atlas->n_entries && entries[end].address == entries[first].address)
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

        *atlas = (struct atlas){ history, history_latest(history), entries, 0 };
        if (!entries)
                return -ENOMEM;

        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];
                uint64_t address = code_address(history, version->address);

                if (version->begin >= version->end)
                        continue;
                entries[atlas->n_entries++] =
                        (struct atlas_entry){ address, address + version->size, version };
                differing |= address ^ entries[0].address;
                sorted &= previous <= address;
                previous = address;
        }
        if (!sorted && sort_by_address(atlas, differing) < 0)
                return -ENOMEM;
        sort_ties_by_time(atlas);

        for (size_t i = 1; i < atlas->n_entries; i++)
                atlas->entries[i].reach =
                        max_u64(atlas->entries[i].reach, atlas->entries[i - 1].reach);
        return 0;
}

void atlas_deinit(struct atlas *atlas)
{
        free(STEAL(atlas->entries));
}

/* The number of entries that start below `address`, or at it and no later than `time`. */
static size_t count_up_to(const struct atlas *atlas, uint64_t address, uint64_t time)
{
        size_t low = 0, high = atlas->n_entries;

        while (low < high) {
                size_t middle = low + (high - low) / 2;
                const struct atlas_entry *entry = &atlas->entries[middle];

                if (entry->address < address ||
                    (entry->address == address && entry->version->begin <= time))
                        low = middle + 1;
                else
                        high = middle;
        }
        return low;
}

const struct version *atlas_lookup(const struct atlas *atlas, uint64_t address, uint64_t time)
{
        /* Of the versions with one start, only the last that began by then can be live. */
        for (size_t i = count_up_to(atlas, address, time); i > 0;) {
                const struct atlas_entry *entry = &atlas->entries[i - 1];

                if (entry->reach <= address)
                        break;
                if (version_is_live(entry->version, time))
                        return address - entry->address < entry->version->size ? entry->version
                                                                               : NULL;
                if (entry->version->begin > time && count_up_to(atlas, entry->address, time) < i)
                        i = count_up_to(atlas, entry->address, time);
                else if (entry->address > 0)
                        i = count_up_to(atlas, entry->address - 1, TIME_NEVER);
                else
                        break;
        }
        return NULL;
}
