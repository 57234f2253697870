/* SPDX-License-Identifier: MIT */
/*
 * A range is filed under its pivot: the address at which it crosses the middle of the smallest
 * aligned block that holds it, or its only byte. Ranges with one pivot overlap, so they follow each
 * other in time. And an address lies in one block of each size, so it has few pivots to try.
 */
#include "model/index.h"

#include "base/bisect.h"
#include "base/cleanup.h"
#include "base/macro.h"

#define N_MEMOS 1024
#define DIGIT_BITS 11
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

struct index_entry {
        uint64_t pivot;
        uint32_t number; /* among the timeline's versions, or its gaps */
        bool is_gap;
};

/* What holds for an address from `from` until `until`. Samples keep hitting the same few. */
struct index_memo {
        uint64_t address;
        uint64_t from, until;
        struct answer answer; /* but for the gap */
};

/* What a version and a gap have in common. */
struct extent {
        uint64_t address, size;
        uint64_t begin, end;
};

static struct extent extent_of(const struct index *index, const struct index_entry *entry)
{
        if (entry->is_gap) {
                const struct gap *gap = &index->timeline->gaps[entry->number];

                return (struct extent){ gap->address, gap->size, gap->begin, gap->end };
        }

        const struct version *version = &index->timeline->versions[entry->number];
        return (struct extent){ version->address & index->mask, version->size, version->begin,
                                version->end };
}

static bool overlaps(struct extent extent, uint64_t first, uint64_t last)
{
        return extent.address <= last && excess_u64(first, extent.address) < extent.size;
}

/* `half` is half the size of the block, or 0 for a single byte. */
static uint64_t pivot_of(uint64_t address, uint64_t half)
{
        return half ? (address | half) & -half : address;
}

/* A radix sort on the bits that differ: qsort() is too slow for a million. */
static int sort_by_pivot(struct index_table *table)
{
        uint64_t differing = 0;
        bool sorted = true;

        for (size_t i = 1; i < table->n_entries; i++) {
                differing |= table->entries[i - 1].pivot ^ table->entries[i].pivot;
                sorted &= table->entries[i - 1].pivot <= table->entries[i].pivot;
        }
        if (sorted)
                return 0;

        CLEANUP(freep) struct index_entry *spare = calloc(table->n_entries, sizeof(*spare));
        if (!spare)
                return -ENOMEM;

        while (differing != 0) {
                struct index_entry *entries = table->entries;
                int shift = __builtin_ctzll(differing);
                size_t starts[DIGIT_MASK + 2] = { 0 };

                for (size_t i = 0; i < table->n_entries; i++)
                        starts[(entries[i].pivot >> shift & DIGIT_MASK) + 1]++;
                for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
                        starts[digit] += starts[digit - 1];
                for (size_t i = 0; i < table->n_entries; i++)
                        spare[starts[entries[i].pivot >> shift & DIGIT_MASK]++] = entries[i];

                table->entries = spare;
                spare = entries;
                differing &= ~((uint64_t)DIGIT_MASK << shift);
        }
        return 0;
}

static int compare_begins(const void *a, const void *b, void *index)
{
        return compare_u64(extent_of(index, a).begin, extent_of(index, b).begin);
}

static int sort_table(struct index *index, struct index_table *table)
{
        if (sort_by_pivot(table) < 0)
                return -ENOMEM;

        struct index_entry *entries = table->entries;
        for (size_t first = 0, end = 0; first < table->n_entries; first = end) {
                while (end < table->n_entries && entries[end].pivot == entries[first].pivot)
                        end++;
                if (end - first > 1)
                        qsort_r(entries + first, end - first, sizeof(*entries), compare_begins,
                                index);
        }
        return 0;
}

static int fill_table(struct index *index, bool of_gaps, uint64_t first, uint64_t last)
{
        struct index_table *table = of_gaps ? &index->gaps : &index->versions;
        size_t count = of_gaps ? index->timeline->n_gaps : index->timeline->n_versions;
        uint64_t halves = 0;

        table->first = UINT64_MAX;
        table->entries = calloc(count + 1, sizeof(*table->entries));
        if (!table->entries)
                return -ENOMEM;

        for (size_t i = 0; i < count; i++) {
                struct index_entry entry = { .number = (uint32_t)i, .is_gap = of_gaps };
                struct extent extent = extent_of(index, &entry);

                if (extent.begin >= extent.end || !overlaps(extent, first, last))
                        continue;

                uint64_t top = sum_u64(extent.address, extent.size - 1);
                uint64_t differing = extent.address ^ top;
                uint64_t half = differing ? UINT64_C(1) << (63 - __builtin_clzll(differing)) : 0;

                entry.pivot = pivot_of(extent.address, half);
                table->entries[table->n_entries++] = entry;
                halves |= half;
                table->first = min_u64(table->first, extent.address);
                table->last = max_u64(table->last, top);
        }
        for (; halves != 0; halves &= halves - 1)
                table->halves[table->n_halves++] = halves & -halves;
        table->halves[table->n_halves++] = 0;
        return sort_table(index, table);
}

int index_init(struct index *index, const struct timeline *timeline, uint64_t mask, uint64_t first,
               uint64_t last)
{
        *index = (struct index){
                .timeline = timeline,
                .mask = mask,
                .memos = calloc(N_MEMOS, sizeof(*index->memos)),
        };
        if (!index->memos)
                return -ENOMEM;
        return fill_table(index, false, first, last) ?: fill_table(index, true, first, last);
}

void index_deinit(struct index *index)
{
        free(index->versions.entries);
        free(index->gaps.entries);
        free(index->memos);
        *index = (struct index){ 0 };
}

/* The position of the first entry past those of this pivot that had begun by then. */
static size_t upper_bound(const struct index *index, const struct index_table *table,
                          uint64_t pivot, uint64_t time)
{
        const struct index_entry *all = table->entries;

        return BISECT(i, table->n_entries,
                      all[i].pivot < pivot ||
                              (all[i].pivot == pivot && extent_of(index, &all[i]).begin <= time));
}

static bool is_in_bounds(const struct index_table *table, uint64_t address)
{
        return table->n_entries > 0 && table->first <= address && address <= table->last;
}

static const struct index_entry *find_live(const struct index *index,
                                           const struct index_table *table, uint64_t address,
                                           uint64_t time)
{
        for (size_t i = 0; i < table->n_halves; i++) {
                size_t bound = upper_bound(index, table, pivot_of(address, table->halves[i]), time);

                if (bound == 0)
                        continue;

                struct extent extent = extent_of(index, &table->entries[bound - 1]);
                if (overlaps(extent, address, address) && extent.begin <= time && time < extent.end)
                        return &table->entries[bound - 1];
        }
        return NULL;
}

/* From a position, up or down: the first version of this pivot that has the address. */
static const struct version *walk(const struct index *index, size_t position, int step,
                                  uint64_t pivot, uint64_t address)
{
        const struct index_entry *entries = index->versions.entries;

        for (size_t i = position; i < index->versions.n_entries && entries[i].pivot == pivot;
             i += (size_t)step)
                if (overlaps(extent_of(index, &entries[i]), address, address))
                        return &index->timeline->versions[entries[i].number];
        return NULL;
}

static struct index_memo find_versions(const struct index *index, uint64_t address, uint64_t time)
{
        const struct index_entry *live = find_live(index, &index->versions, address, time);
        struct index_memo memo = { .address = address, .until = TIME_NEVER };

        if (live) {
                const struct version *version = &index->timeline->versions[live->number];

                return (struct index_memo){ address, version->begin, version->end,
                                            .answer.version = version };
        }

        for (size_t i = 0; i < index->versions.n_halves; i++) {
                uint64_t pivot = pivot_of(address, index->versions.halves[i]);
                size_t bound = upper_bound(index, &index->versions, pivot, time);
                const struct version *before = walk(index, bound - 1, -1, pivot, address);
                const struct version *after = walk(index, bound, 1, pivot, address);

                if (before && before->end > memo.from) {
                        memo.answer.before = before;
                        memo.from = before->end;
                }
                if (after && after->begin < memo.until) {
                        memo.answer.after = after;
                        memo.until = after->begin;
                }
        }
        return memo;
}

struct answer index_find(const struct index *index, uint64_t address, uint64_t time)
{
        struct answer answer = { 0 };

        if (is_in_bounds(&index->versions, address)) {
                struct index_memo *memo = &index->memos[(address ^ address >> 10) % N_MEMOS];

                if (memo->address != address || time < memo->from || time >= memo->until)
                        *memo = find_versions(index, address, time);
                answer = memo->answer;
        }
        if (!answer.version && is_in_bounds(&index->gaps, address)) {
                const struct index_entry *live = find_live(index, &index->gaps, address, time);

                answer.gap = live ? &index->timeline->gaps[live->number] : NULL;
        }
        return answer;
}

/* Brings `window->end` forward to the first change within the window among one pivot's entries. */
static void narrow_by_pivot(const struct index *index, const struct index_table *table,
                            uint64_t pivot, struct extent *window)
{
        size_t i = upper_bound(index, table, pivot, window->begin);

        /* Of those that had begun, one may last still, and another have just ended. */
        for (int n = 0; n < 2 && i > 0 && table->entries[i - 1].pivot == pivot; n++)
                i--;
        for (; i < table->n_entries && table->entries[i].pivot == pivot; i++) {
                struct extent extent = extent_of(index, &table->entries[i]);
                uint64_t change = extent.begin >= window->begin ? extent.begin : extent.end;

                if (extent.begin >= window->end)
                        break;
                if (change >= window->begin &&
                    overlaps(extent, window->address, sum_u64(window->address, window->size - 1)))
                        window->end = min_u64(window->end, change);
        }
}

/* What overlaps a range has its pivot in it, or holds one of its ends. */
static void narrow(const struct index *index, const struct index_table *table,
                   struct extent *window)
{
        uint64_t first = window->address, last = sum_u64(first, window->size - 1);

        for (size_t i = 0; i < table->n_halves; i++) {
                narrow_by_pivot(index, table, pivot_of(first, table->halves[i]), window);
                narrow_by_pivot(index, table, pivot_of(last, table->halves[i]), window);
        }
        for (size_t i = upper_bound(index, table, first, TIME_NEVER);
             i < table->n_entries && table->entries[i].pivot < last;
             i = upper_bound(index, table, table->entries[i].pivot, TIME_NEVER))
                narrow_by_pivot(index, table, table->entries[i].pivot, window);
}

uint64_t index_next_change(const struct index *index, uint64_t address, uint64_t size,
                           uint64_t from, uint64_t until)
{
        struct extent window = { address, size, from, until };

        narrow(index, &index->versions, &window);
        narrow(index, &index->gaps, &window);
        return window.end;
}
