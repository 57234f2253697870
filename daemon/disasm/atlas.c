/* SPDX-License-Identifier: MIT */
#include "disasm/atlas.h"

#include "base/macro.h"

struct atlas_entry {
        uint64_t address;
        uint64_t reach; /* the highest end of this and all earlier entries */
        const struct version *version;
};

static int compare_entries(const void *left, const void *right)
{
        const struct atlas_entry *a = left, *b = right;

        return compare_u64(a->address, b->address)
                       ?: compare_u64(a->version->begin, b->version->begin);
}

int atlas_init(struct atlas *atlas, const struct history *history)
{
        const struct timeline *timeline = &history->timeline;
        struct atlas_entry *entries = calloc(timeline->n_versions + 1, sizeof(*entries));
        bool sorted = true;
        uint64_t reach = 0;
        size_t count = 0;

        *atlas = (struct atlas){ history, history_latest(history), entries, 0 };
        if (!entries)
                return -ENOMEM;

        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];

                if (version->begin >= version->end)
                        continue;
                entries[count] =
                        (struct atlas_entry){ code_address(history, version->address), 0, version };
                sorted &= count == 0 || compare_entries(&entries[count - 1], &entries[count]) <= 0;
                count++;
        }
        if (!sorted)
                qsort(entries, count, sizeof(*entries), compare_entries);

        for (size_t i = 0; i < count; i++) {
                reach = max_u64(reach, entries[i].address + entries[i].version->size);
                entries[i].reach = reach;
        }
        atlas->n_entries = count;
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
