/* SPDX-License-Identifier: MIT */
#include "ctl/exact/claims.h"

#include "base/alloc.h"
#include "base/bisect.h"
#include "store/versions.h"
#include "symbolize/symbols.h"

struct claim_key {
        uint64_t page;
        const struct version *version;
};

static int compare_keys(const void *left, const void *right)
{
        const struct claim_key *a = left, *b = right;

        return compare_u64(a->page, b->page)
                       ?: (a->version > b->version) - (a->version < b->version);
}

static void find_voids(struct claim_index *index, uint64_t since)
{
        const struct timeline *timeline = &index->history->timeline;
        struct bytes rest = index->history->files.entries;
        struct fact it;

        for (size_t i = 0; i < timeline->n_gaps; i++)
                if (timeline->gaps[i].end > since)
                        XAPPEND(index->voids, index->n_voids, timeline->gaps[i]);
        for (struct sidecar_entry entry; sidecar_take_entry(&rest, &entry);)
                if (entry.type == SIDECAR_UNMAP && sidecar_take_fact(&entry, &it) &&
                    it.time >= since)
                        XAPPEND(index->voids, index->n_voids,
                                (struct gap){ it.address, it.size, it.time, .end = it.time });
}

void claim_index_init(struct claim_index *index, const struct history *history, uint64_t since)
{
        *index = (struct claim_index){ .history = history };
        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                const struct version *it = &history->timeline.versions[i];
                uint64_t last = (sum_u64(it->address, it->size) - 1) / PAGE_BYTES;

                if (it->end < since || it->size == 0)
                        continue;
                for (uint64_t page = it->address / PAGE_BYTES; page <= last; page++)
                        XAPPEND(index->keys, index->n_keys,
                                (struct claim_key){ page * PAGE_BYTES, it });
        }
        ARRAY_SORT(index->keys, index->n_keys, compare_keys);
        find_voids(index, since);
}

void claim_index_deinit(struct claim_index *index)
{
        free(index->keys);
        free(index->voids);
}

void claims_deinit(struct claims *claims)
{
        free(claims->all);
}

static struct claim clip(uint64_t page, uint64_t address, uint64_t size, uint64_t begin,
                         uint64_t finish)
{
        return (struct claim){
                .start = (unsigned)min_u64(excess_u64(address, page), PAGE_BYTES),
                .end = (unsigned)min_u64(excess_u64(sum_u64(address, size), page), PAGE_BYTES),
                .begin = begin,
                .finish = finish,
        };
}

static struct claim read_claim(const struct history *history, uint64_t page,
                               const struct version *version)
{
        struct claim claim = clip(page, code_address(history, version->address), version->size,
                                  version->begin, version->end);
        struct function function;

        claim.version = version;
        claim.is_stub = version->observed;
        if (history_read(history, version, &function) < 0 || function.code.size != version->size ||
            code_address(history, version->address) != version->address)
                return claim;
        claim.name = function.name;
        claim.code = function.code.data + (page + claim.start - version->address);
        claim.overhang = function.overhang;
        return claim;
}

static bool continues(const struct claim *claim, const struct claim *earlier)
{
        return earlier->code && earlier->finish == claim->begin &&
               earlier->version->address == claim->version->address &&
               earlier->version->locator == claim->version->locator;
}

static void link_to_previous(struct claim *claim, const struct claim *first)
{
        const struct claim *previous = claim;

        if (!claim->code || claim->version->origin != ORIGIN_PATCHED)
                return;
        do {
                if (previous == first)
                        return;
        } while (!continues(claim, --previous));
        if (previous->begin == previous->finish && !previous->previous)
                return;

        unsigned start = claim->start, end = claim->end;
        while (start < end && claim_byte(claim, start) == claim_byte(previous, start))
                start++;
        while (start < end && claim_byte(claim, end - 1) == claim_byte(previous, end - 1))
                end--;
        claim->previous = previous;
        claim->patch_start = start;
        claim->patch_end = end;
}

static int compare_claims(const void *left, const void *right)
{
        const struct claim *a = left, *b = right;

        return compare_u64(a->begin, b->begin)
                       ?: compare_u64((uintptr_t)a->version, (uintptr_t)b->version);
}

static size_t find_first_key(const struct claim_index *index, uint64_t page)
{
        return BISECT(i, index->n_keys, index->keys[i].page < page);
}

bool claim_index_has_news(const struct claim_index *index, uint64_t page, uint64_t since)
{
        for (size_t i = find_first_key(index, page);
             i < index->n_keys && index->keys[i].page == page; i++)
                if (index->keys[i].version->begin >= since)
                        return true;
        for (const struct gap *it = index->voids; it < index->voids + index->n_voids; it++)
                if (it->begin >= since && it->address < page + PAGE_BYTES &&
                    page < sum_u64(it->address, it->size))
                        return true;
        return false;
}

struct claims claims_find(const struct claim_index *index, uint64_t page, uint64_t since)
{
        struct claims claims = { 0 };

        for (size_t i = find_first_key(index, page);
             i < index->n_keys && index->keys[i].page == page; i++)
                if (index->keys[i].version->end >= since)
                        XAPPEND(claims.all, claims.count,
                                read_claim(index->history, page, index->keys[i].version));

        for (size_t i = 0; i < index->n_voids; i++) {
                const struct gap *gap = &index->voids[i];
                struct claim claim = clip(page, gap->address, gap->size, gap->begin, gap->end);

                if (gap->end >= since && claim.start < claim.end)
                        XAPPEND(claims.all, claims.count, claim);
        }

        ARRAY_SORT(claims.all, claims.count, compare_claims);
        for (size_t i = 0; i < claims.count; i++)
                link_to_previous(&claims.all[i], claims.all);
        return claims;
}
