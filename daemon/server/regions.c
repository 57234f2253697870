/* SPDX-License-Identifier: MIT */
#include "server/regions.h"

#include "server/code.h"
#include "server/stream.h"

/* Notes pile up only while the disk is full. */
#define NOTES_MAX MIB

/* For restored regions. It matches any. */
#define BACKING_UNKNOWN UINT64_MAX

/* A known range keeps its kind where others keep a time, and its backing as the value. */
static struct range known_range(uint64_t start, uint64_t end, enum region_kind kind,
                                uint64_t backing)
{
        return (struct range){ .start = start, .end = end, .time = kind, .value = backing };
}

static enum region_kind kind_of(const struct range *known)
{
        return (enum region_kind)known->time;
}

static void remember(struct capture *capture, struct rangemap *map, struct range known)
{
        if (known.start < known.end && rangemap_insert(map, &known) < 0)
                capture_suspect_loss(capture);
}

static void note_range(struct capture *capture, enum sidecar_type type, unsigned detail,
                       uint64_t time, uint64_t start, uint64_t end)
{
        struct sidecar_range range = { time, start, end - start };

        capture->latest = max_u64(capture->latest, time);
        if ((capture->write_error < 0 && capture->writer.notes.size > NOTES_MAX) ||
            disk_admit(capture, sizeof(struct sidecar_entry_header) + sizeof(range)) < 0)
                capture_suspect_loss(capture);
        else
                writer_note(&capture->writer, type, detail, &range, sizeof(range));
}

/* Readers replay by time, which must therefore follow the order in which we learnt things. */
static void note_region(struct capture *capture, uint64_t time, uint64_t start, uint64_t end,
                        enum region_kind kind)
{
        capture->regions_time = max_u64(capture->regions_time, time);
        note_range(capture, SIDECAR_REGION, kind, capture->regions_time, start, end);
}

static void end_names(struct capture *capture, uint64_t time, uint64_t start, uint64_t end)
{
        code_forget(capture, start, end, time);
        note_range(capture, SIDECAR_UNMAP, 0, time, start, end);
}

/* Returns whether anything was known there. */
static bool cut(struct capture *capture, uint64_t time, uint64_t start, uint64_t end)
{
        const struct range *found;
        bool any = false;

        while ((found = rangemap_first_in(&capture->regions, start, end))) {
                struct range known = *found;

                if (rangemap_cut(&capture->regions, known, start, end) < 0)
                        capture_suspect_loss(capture);
                if (kind_of(&known) != REGION_NONE)
                        note_region(capture, time, max_u64(start, known.start),
                                    min_u64(end, known.end), REGION_NONE);
                any = true;
        }
        return any;
}

static bool may_have_unknown_code(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (!stream_is_caught_up(stream, TIME_NEVER))
                        return true;
        return capture->inheritance || !capture->regions_known;
}

void regions_apply_unmap(struct capture *capture, const struct unmap_hint *hint)
{
        uint64_t time = capture_time(capture, hint->time, CLOCK_KIND_MONOTONIC);

        /* Most unmaps are of data, and not worth storing. */
        if (cut(capture, time, hint->start, hint->end) ||
            rangemap_first_in(&capture->functions, hint->start, hint->end) ||
            may_have_unknown_code(capture))
                end_names(capture, time, hint->start, hint->end);
}

/* The first mapping that ends above `address`, or NULL. */
static const struct mapping *next_mapping(const struct snapshot *snapshot, uint64_t address)
{
        size_t low = 0, high = snapshot->n_mappings;

        while (low < high) {
                size_t middle = low + (high - low) / 2;

                if (snapshot->mappings[middle].end <= address)
                        low = middle + 1;
                else
                        high = middle;
        }
        return low < snapshot->n_mappings ? &snapshot->mappings[low] : NULL;
}

/* The last call that can have removed the range, else the last instant that proves it gone. */
static uint64_t removal_time(struct capture *capture, const struct snapshot *snapshot,
                             uint64_t start, uint64_t end)
{
        uint64_t time = 0;

        for (size_t i = 0; i < snapshot->n_doubtful; i++)
                if (snapshot->doubtful[i].start < end && start < snapshot->doubtful[i].end)
                        time = max_u64(time, snapshot->doubtful[i].time);
        return capture_time(capture, time != 0 ? time : snapshot->began, CLOCK_KIND_MONOTONIC);
}

/* Notes the fate of a known range. Its parts that are mapped but no JIT memory go to `next`. */
static void review_known(struct capture *capture, const struct snapshot *snapshot,
                         const struct range *known, uint64_t changed, struct rangemap *next)
{
        for (uint64_t start = known->start, end; start < known->end; start = end) {
                const struct mapping *mapping = next_mapping(snapshot, start);
                bool mapped = mapping && mapping->start <= start;
                uint64_t time = changed;

                end = !mapping ? known->end
                               : min_u64(known->end, mapped ? mapping->end : mapping->start);

                if (!mapped ||
                    (known->value != BACKING_UNKNOWN && known->value != mapping->backing)) {
                        time = removal_time(capture, snapshot, start, end);
                        end_names(capture, time, start, end);
                } else if (mapping->kind == REGION_NONE) {
                        remember(capture, next,
                                 known_range(start, end, REGION_NONE, mapping->backing));
                }
                if (kind_of(known) != REGION_NONE && (!mapped || mapping->kind == REGION_NONE))
                        note_region(capture, time, start, end, REGION_NONE);
        }
}

static bool is_mapped(const struct snapshot *snapshot, uint64_t address)
{
        const struct mapping *mapping = next_mapping(snapshot, address);

        return mapping && mapping->start <= address;
}

/* Anonymous memory looks the same once other is moved onto it. Only the source's absence tells. */
static bool was_moved_over(const struct capture *capture, const struct snapshot *snapshot,
                           const struct unmap_hint *hint)
{
        size_t n_suspects = 0;

        if (hint->source == 0 || is_mapped(snapshot, hint->source) ||
            !rangemap_first_in(&capture->regions, hint->source, hint->source + 1))
                return false;
        for (size_t i = 0; i < snapshot->n_doubtful; i++)
                n_suspects += snapshot->doubtful[i].start <= hint->source &&
                              hint->source < snapshot->doubtful[i].end;
        return n_suspects == 1;
}

/* For names in memory that went before any snapshot saw it, or that mremap replaced. */
static void review_doubtful(struct capture *capture, const struct snapshot *snapshot,
                            const struct unmap_hint *hint)
{
        uint64_t time = capture_time(capture, hint->time, CLOCK_KIND_MONOTONIC);
        const struct range *live;

        if (was_moved_over(capture, snapshot, hint))
                end_names(capture, time, hint->start, hint->end);

        for (uint64_t start = hint->start;
             (live = rangemap_first_in(&capture->functions, start, hint->end));) {
                start = live->end;
                if (live->time <= time && !is_mapped(snapshot, live->start))
                        end_names(capture, time, live->start, live->end);
        }
}

void regions_apply_snapshot(struct capture *capture, const struct snapshot *snapshot)
{
        uint64_t changed = capture_time(capture, snapshot->changed, CLOCK_KIND_MONOTONIC);
        struct rangemap next = { 0 };

        for (const struct range *known = rangemap_next(&capture->regions, 0); known;
             known = rangemap_next(&capture->regions, known->end))
                review_known(capture, snapshot, known, changed, &next);
        for (size_t i = snapshot->n_doubtful; i > 0; i--)
                review_doubtful(capture, snapshot, &snapshot->doubtful[i - 1]);

        for (size_t i = 0; i < snapshot->n_mappings; i++) {
                const struct mapping *mapping = &snapshot->mappings[i];

                if (mapping->kind == REGION_NONE)
                        continue;

                const struct range *known = rangemap_next(&capture->regions, mapping->start);
                if (!known || known->start != mapping->start || known->end != mapping->end ||
                    kind_of(known) != mapping->kind)
                        note_region(capture, changed, mapping->start, mapping->end, mapping->kind);
                remember(
                        capture, &next,
                        known_range(mapping->start, mapping->end, mapping->kind, mapping->backing));
        }

        rangemap_deinit(&capture->regions);
        capture->regions = next;
        capture->regions_known = true;
}

void regions_copy(struct capture *heir, const struct capture *capture)
{
        for (const struct range *known = rangemap_next(&capture->regions, 0); known;
             known = rangemap_next(&capture->regions, known->end)) {
                remember(heir, &heir->regions, *known);
                if (kind_of(known) != REGION_NONE)
                        note_region(heir, heir->identity.begin, known->start, known->end,
                                    kind_of(known));
        }
}

int regions_restore(struct capture *capture, const struct region *region)
{
        struct range known = known_range(region->address, region->address + region->size,
                                         region->kind, BACKING_UNKNOWN);

        return rangemap_insert(&capture->regions, &known);
}
