/* SPDX-License-Identifier: MIT */
#include "perfdata/index.h"

#include <stdlib.h>

#include "base/macro.h"

#define N_MEMOS 1024

/* An answer that holds from `from` until `until`. Samples keep hitting the same few addresses. */
struct index_memo {
        uint64_t address;
        uint64_t from;
        uint64_t until;
        struct neighbours found;
};

void index_deinit(struct index *index)
{
        free(index->slots);
        free(index->memos);
        rangemap_deinit(&index->span);
}

static uint64_t pivot_at(uint64_t address, int level)
{
        return (address >> level | 1) << level;
}

static int compare_slots(const void *left, const void *right)
{
        const struct slot *a = left, *b = right;

        return compare_u64(a->pivot, b->pivot) ?: compare_u64(a->begin, b->begin);
}

static void sort_slots(struct index *index)
{
        for (size_t i = 1; i < index->n_slots; i++) {
                if (compare_slots(&index->slots[i - 1], &index->slots[i]) > 0) {
                        qsort(index->slots, index->n_slots, sizeof(struct slot), compare_slots);
                        return;
                }
        }
}

int index_build(struct index *index)
{
        /* With no pivots yet, this is by time. */
        sort_slots(index);

        for (size_t i = 0; i < index->n_slots; i++) {
                struct slot *slot = &index->slots[i];
                uint64_t end = slot->address + slot->size;
                /* The highest bit that changes on the way from just below the range to its last
                 * byte. */
                int level = 63 - __builtin_clzll((max_u64(slot->address, 1) - 1) ^ (end - 1) ?: 1);

                slot->pivot = pivot_at(end - 1, level);
                slot->first = !rangemap_first_in(&index->span, slot->address, end);
                index->levels |= UINT64_C(1) << level;
                index->low = i == 0 ? slot->address : min_u64(index->low, slot->address);
                index->high = max_u64(index->high, end);
                if (rangemap_cover(&index->span, slot->address, end) < 0)
                        return -ENOMEM;
        }
        sort_slots(index);

        index->memos = calloc(N_MEMOS, sizeof(*index->memos));
        return index->memos ? 0 : -ENOMEM;
}

/* The first slot past those of this pivot that had begun by then. */
static const struct slot *upper_bound(const struct index *index, uint64_t pivot, uint64_t time)
{
        const struct slot key = { .pivot = pivot, .begin = time };
        size_t low = 0, high = index->n_slots;

        while (low < high) {
                size_t middle = low + (high - low) / 2;

                if (compare_slots(&index->slots[middle], &key) <= 0)
                        low = middle + 1;
                else
                        high = middle;
        }
        return &index->slots[low];
}

static bool covers(const struct slot *slot, uint64_t address)
{
        return address >= slot->address && address - slot->address < slot->size;
}

static const struct slot *find_live(const struct index *index, uint64_t address, uint64_t time)
{
        for (uint64_t levels = index->levels; levels != 0; levels &= levels - 1) {
                const struct slot *after =
                        upper_bound(index, pivot_at(address, __builtin_ctzll(levels)), time);

                if (after > index->slots && covers(after - 1, address) &&
                    slot_is_live(after - 1, time))
                        return after - 1;
        }
        return NULL;
}

static struct neighbours find_around(const struct index *index, uint64_t address, uint64_t time)
{
        const struct slot *end = index->slots + index->n_slots;
        struct neighbours found = { 0 };

        for (uint64_t levels = index->levels; levels != 0; levels &= levels - 1) {
                uint64_t pivot = pivot_at(address, __builtin_ctzll(levels));
                const struct slot *bound = upper_bound(index, pivot, time), *slot;

                for (slot = bound; slot > index->slots && slot[-1].pivot == pivot; slot--) {
                        if (!covers(slot - 1, address))
                                continue;
                        if (!found.latest || slot[-1].begin > found.latest->begin)
                                found.latest = slot - 1;
                        break;
                }
                for (slot = bound; slot < end && slot->pivot == pivot; slot++) {
                        if (!covers(slot, address))
                                continue;
                        if (!found.next || slot->begin < found.next->begin)
                                found.next = slot;
                        break;
                }
        }
        return found;
}

struct neighbours index_find(struct index *index, uint64_t address, uint64_t time)
{
        if (address < index->low || address >= index->high)
                return (struct neighbours){ 0 };

        struct index_memo *memo = &index->memos[(address ^ address >> 10) % N_MEMOS];
        if (memo->address == address && memo->from <= time && time < memo->until)
                return memo->found;
        if (!rangemap_first_in(&index->span, address, address + 1))
                return (struct neighbours){ 0 };

        const struct slot *live = find_live(index, address, time);
        if (live) {
                *memo = (struct index_memo){ address, live->begin, live->end, { .latest = live } };
                return memo->found;
        }

        struct neighbours found = find_around(index, address, time);
        *memo = (struct index_memo){ address, found.latest ? found.latest->end : 0,
                                     found.next ? found.next->begin : UINT64_MAX, found };
        return found;
}
