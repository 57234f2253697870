/* SPDX-License-Identifier: MIT */
#include "server/capture/catalog.h"

#include "base/macro.h"

#define ENDS_MAX 4096

void catalog_deinit(struct catalog *catalog)
{
        const struct range *entry;

        RANGEMAP_FOREACH(entry, &catalog->entries)
                parcel_unref(catalog_parcel(entry));
        rangemap_deinit(&catalog->entries);
        *catalog = (struct catalog){ 0 };
}

static struct range range_of(const struct fact *fact)
{
        return (struct range){ fact->address, fact->address + fact_span(fact),
                               .time = fact->type == FACT_GAP ? max_u64(fact->time, fact->until)
                                                              : fact->time };
}

static uint64_t first_later(const struct catalog *catalog, struct range range)
{
        uint64_t time = TIME_NEVER;

        for (const struct range *it;
             (it = rangemap_first_in(&catalog->entries, range.start, range.end));
             range.start = it->end)
                if (it->time > range.time)
                        time = min_u64(time, it->time);
        return time;
}

static void add_end(struct catalog *catalog, uint64_t start, uint64_t end, uint64_t time)
{
        if (start >= end)
                return;
        if (catalog->n_ends < ENDS_MAX &&
            rangemap_insert(&catalog->entries, &(struct range){ start, end, .time = time }) == 0)
                catalog->n_ends++;
        else
                catalog->forgotten = max_u64(catalog->forgotten, time);
}

/* Removes what is no later. A function goes whole, whereas the rest of an end stays. */
static void clear(struct catalog *catalog, struct range range)
{
        uint64_t start = range.start;

        for (const struct range *it;
             (it = rangemap_first_in(&catalog->entries, start, range.end));) {
                struct range entry = *it;

                start = entry.end;
                if (entry.time > range.time)
                        continue;
                rangemap_remove(&catalog->entries, entry.start);
                parcel_unref(catalog_parcel(&entry));
                if (entry.value != 0)
                        continue;
                catalog->n_ends--;
                add_end(catalog, entry.start, range.start, entry.time);
                add_end(catalog, range.end, entry.end, entry.time);
        }
}

static void end_names(struct catalog *catalog, struct range range)
{
        clear(catalog, range);
        for (const struct range *it;
             (it = rangemap_first_in(&catalog->entries, range.start, range.end));) {
                struct range later = *it;

                add_end(catalog, range.start, later.start, range.time);
                range.start = later.end;
        }
        add_end(catalog, range.start, range.end, range.time);
}

/* Nothing there is later. */
static void put(struct catalog *catalog, struct range range, struct parcel *parcel)
{
        clear(catalog, range);
        range.value = (uintptr_t)(parcel && parcel_may_stay(parcel) ? parcel_ref(parcel) : NULL);
        if (range.value != 0 && rangemap_insert(&catalog->entries, &range) == 0)
                return;
        parcel_unref(catalog_parcel(&range));
        add_end(catalog, range.start, range.end, range.time);
}

/* The entry that has this very function, for whichever audience. */
static const struct range *find_same(const struct catalog *catalog, struct range range,
                                     const struct parcel *parcel)
{
        const struct range *entry = rangemap_at(&catalog->entries, range.start);

        return entry && entry->value != 0 && entry->start == range.start &&
                               parcel_has(catalog_parcel(entry), &parcel->function)
                       ? entry
                       : NULL;
}

/* Returns whether its audience lacked the function. */
static bool add_twin(struct parcel *first, struct parcel *parcel)
{
        if (parcel_for(first, parcel->owner))
                return false;
        if (parcel_may_stay(parcel) && parcel_ref(parcel)) {
                parcel->twin = first->twin;
                first->twin = parcel;
        }
        return true;
}

/* The new bytes are as secret as the patch. */
static void apply_patch(struct catalog *catalog, struct range range, const struct parcel *patch)
{
        const struct range *entry = rangemap_at(&catalog->entries, range.start);

        if (!entry || entry->value == 0 || entry->time > range.time || entry->end < range.end)
                return;

        const struct parcel *old = parcel_for(catalog_parcel(entry), patch->owner);
        CLEANUP(parcel_unrefp)
        struct parcel *new =
                old ? parcel_new(patch->loop, patch->owner, old->dump_clock, &old->function) : NULL;
        if (new)
                memcpy(new->data + (range.start - entry->start), patch->data,
                       range.end - range.start);
        put(catalog,
            (struct range){ entry->start, entry->end, .time = new ? entry->time : range.time },
            new);
}

static void apply_load(struct catalog *catalog, struct range range, struct parcel *parcel)
{
        const struct range *same = find_same(catalog, range, parcel);

        if (!same) {
                put(catalog, range, parcel);
                return;
        }
        range.value = same->value;
        add_twin(catalog_parcel(same), parcel);
        (void)rangemap_insert(&catalog->entries, &range);
}

uint64_t catalog_apply(struct catalog *catalog, const struct fact *fact, struct parcel *parcel)
{
        struct range range = range_of(fact);
        const struct range *entry = rangemap_at(&catalog->entries, range.start);
        uint64_t later = first_later(catalog, range);
        bool is_within = entry && entry->value != 0 && entry->start != range.start;

        if (fact->type == FACT_PATCH)
                apply_patch(catalog, range, parcel);
        else if (fact->type == FACT_LOAD && later == TIME_NEVER && range.time >= catalog->forgotten)
                apply_load(catalog, range, parcel);
        else if (fact->type != FACT_UNLOAD || !is_within)
                end_names(catalog, range);
        return later;
}

bool catalog_learn(struct catalog *catalog, const struct fact *load, struct parcel *parcel)
{
        struct range range = range_of(load);
        const struct range *same = find_same(catalog, range, parcel);

        if (same)
                return add_twin(catalog_parcel(same), parcel);
        if (first_later(catalog, range) != TIME_NEVER || range.time < catalog->forgotten)
                return false;
        put(catalog, range, parcel);
        return true;
}
