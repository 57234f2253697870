/* SPDX-License-Identifier: MIT */
#include "server/capture/regions.h"
#include "base/bisect.h"
#include "store/instants.h"

#define YOUNG_REGIONS_MAX 256

static enum region_kind kind_of(const struct range *known)
{
        return (enum region_kind)known->time;
}

static void remember(struct regions *regions, struct rangemap *map, struct range known)
{
        if (rangemap_insert(map, &known) < 0)
                journal_suspect_loss(regions->journal);
}

/* Readers replay by time, which must therefore follow the order in which we learnt things. */
static void note(struct regions *regions, uint64_t time, uint64_t start, uint64_t end,
                 enum region_kind kind)
{
        regions->time = max_u64(regions->time, time);
        if (!regions->withheld)
                journal_note_region(regions->journal,
                                    &(struct fact){ regions->time, start, .size = end - start,
                                                    .type = FACT_REGION, .detail = kind });
}

void regions_note_tracked(struct regions *regions)
{
        if (regions->tracked || regions->withheld)
                return;
        writer_note(&regions->journal->writer, SIDECAR_TRACKED, 0, NULL, 0);
        regions->tracked = true;
}

int regions_restore(struct regions *regions, const struct history *history)
{
        int r = 0;

        regions->tracked = history->meta.tracked;
        regions->time = history_latest(history);
        regions->unwatched = history_last_commit(history);
        for (size_t i = 0; r == 0 && i < history->timeline.n_regions; i++) {
                const struct region *region = &history->timeline.regions[i];

                if (region->end == TIME_NEVER)
                        r = rangemap_insert(&regions->known,
                                            &(struct range){ region->address,
                                                             region->address + region->size,
                                                             .time = region->kind });
        }
        return r;
}

static void note_all(struct regions *regions)
{
        const struct range *known;

        RANGEMAP_FOREACH(known, &regions->known)
                if (kind_of(known) != REGION_NONE)
                        note(regions, 0, known->start, known->end, kind_of(known));
}

void regions_copy(struct regions *heir, const struct regions *regions)
{
        const struct range *known;
        size_t count = 0;

        RANGEMAP_FOREACH(known, &regions->known) {
                remember(heir, &heir->known, *known);
                count += kind_of(known) != REGION_NONE;
        }
        heir->young = true;
        heir->withheld = count > YOUNG_REGIONS_MAX;
        note_all(heir);
}

void regions_mature(struct regions *regions)
{
        regions->young = false;
        if (!regions->withheld)
                return;
        regions->withheld = false;
        regions_note_tracked(regions);
        note(regions, 0, 0, UINT64_MAX, REGION_NONE);
        note_all(regions);
}

bool regions_have_backing(const struct regions *regions, uint64_t start, uint64_t end,
                          uint64_t backing)
{
        const struct range *known = rangemap_first_in(&regions->known, start, end);

        if (!known || backing == 0)
                return false;
        for (; known; known = rangemap_first_in(&regions->known, known->end, end))
                if (known->value != backing)
                        return false;
        return true;
}

void regions_cut(struct regions *regions, uint64_t time, uint64_t start, uint64_t end)
{
        for (const struct range *found; (found = rangemap_first_in(&regions->known, start, end));) {
                struct range known = *found;

                if (rangemap_cut(&regions->known, known, start, end) < 0)
                        journal_suspect_loss(regions->journal);
                if (kind_of(&known) != REGION_NONE)
                        note(regions, time, max_u64(start, known.start), min_u64(end, known.end),
                             REGION_NONE);
        }
}

/* The first mapping that ends above `address`, or NULL. */
static const struct mapping *next_mapping(const struct snapshot *snapshot, uint64_t address)
{
        size_t low = BISECT(i, snapshot->n_mappings, snapshot->mappings[i].end <= address);

        return low < snapshot->n_mappings ? &snapshot->mappings[low] : NULL;
}

void regions_apply_snapshot(struct regions *regions, const struct snapshot *snapshot, uint64_t time,
                            void (*gone)(void *userdata, uint64_t start, uint64_t end),
                            void *userdata)
{
        struct rangemap next = { 0 };
        const struct range *known;
        size_t count = 0;

        for (size_t i = 0; regions->young && i < snapshot->n_mappings; i++)
                count += snapshot->mappings[i].kind != REGION_NONE;
        regions->withheld |= count > YOUNG_REGIONS_MAX;

        for (uint64_t start = 0, end; (known = rangemap_next(&regions->known, start));
             start = end) {
                start = max_u64(start, known->start);

                const struct mapping *mapping = next_mapping(snapshot, start);
                bool mapped = mapping && mapping->start <= start;

                end = !mapping ? known->end
                               : min_u64(known->end, mapped ? mapping->end : mapping->start);
                if (!mapped)
                        gone(userdata, start, end);
                else if (mapping->kind == REGION_NONE)
                        remember(regions, &next,
                                 (struct range){ start, end, REGION_NONE, mapping->backing });
                if (kind_of(known) != REGION_NONE && (!mapped || mapping->kind == REGION_NONE))
                        note(regions, time, start, end, REGION_NONE);
        }

        for (size_t i = 0; i < snapshot->n_mappings; i++) {
                const struct mapping *mapping = &snapshot->mappings[i];

                if (mapping->kind == REGION_NONE)
                        continue;

                known = rangemap_next(&regions->known, mapping->start);
                if (!known || known->start != mapping->start || known->end != mapping->end ||
                    kind_of(known) != mapping->kind)
                        note(regions, time, mapping->start, mapping->end, mapping->kind);
                remember(regions, &next,
                         (struct range){ mapping->start, mapping->end, mapping->kind,
                                         mapping->backing });
        }

        rangemap_deinit(&regions->known);
        regions->known = next;
        regions->from_snapshot = true;
        regions->unwatched = 0;
}
