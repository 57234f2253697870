/* SPDX-License-Identifier: MIT */
#include "server/capture/sharing.h"

#include "base/bisect.h"
#include "server/capture/deferred.h"
#include "server/capture/pool.h"

/* A daemon that died may not have passed on the facts of so long before a capture's last commit. */
#define UNSURE (5 * NS_PER_S)

static struct view *view_of(const struct range *range)
{
        return range ? (struct view *)(uintptr_t)range->value : NULL;
}

static struct view *first_in(const struct capture *capture, uint64_t start, uint64_t end)
{
        return view_of(rangemap_first_in(&capture->sharing.views, start, end));
}

/* Without a view it will not hear of what the others overwrite, so it keeps no names there. */
static void join(const struct view *view)
{
        struct capture *capture = view->capture;
        struct rangemap *refused = &capture->sharing.refused;
        struct range range = { view->start, view->end, view->start - view->offset, view->object };

        if (view->start >= view->end)
                return;
        if (pool_join(view)) {
                if (rangemap_first_in(refused, range.start, range.end) &&
                    rangemap_assign(refused, range) == 0)
                        rangemap_remove(refused, range.start);
                return;
        }

        const struct range *known = rangemap_at(refused, range.start);
        if (known && memcmp(known, &range, sizeof(range)) == 0)
                return;

        uint64_t size = view_size(view), now = max_u64(view->since, capture_now(capture));
        struct fact gap = fact_gap(view->start, size, view->since, now);

        journal_suspect_loss(&capture->journal);
        (void)rangemap_assign(refused, range);
        capture_defer(capture, &gap, false);
        /* That may have been stored before the mapping was known. */
        if (model_has_code(&capture->code.model, view->start, view->end))
                pool_lose(capture, view->object, fact_gap(view->offset, size, view->since, now));
}

static void join_part(struct view view, uint64_t start, uint64_t end, uint64_t time)
{
        view.offset += start - view.start;
        view.start = start;
        view.end = end;
        view.untold = max_u64(view.untold, start);
        view.earliest = max_u64(view.earliest, time);
        view.since = max_u64(view.since, time);
        join(&view);
}

/* It has lost these addresses at some time from `time` to `until`. New views get the others. */
static void cut(struct view *view, uint64_t start, uint64_t end, uint64_t time, uint64_t until)
{
        struct view whole = *view;

        pool_close(view, time, until);
        join_part(whole, whole.start, start, time);
        join_part(whole, end, whole.end, time);
}

void sharing_cut(struct capture *capture, const struct fact *unmap)
{
        struct sharing *sharing = &capture->sharing;
        struct range *slot = &sharing->unmaps[sharing->n_unmaps++ % SHARING_UNMAPS];
        uint64_t start = unmap->address, end = sum_u64(start, unmap->size);

        sharing->earlier_unmaps = max_u64(sharing->earlier_unmaps, slot->time);
        *slot = (struct range){ start, end, .time = max_u64(unmap->time, unmap->until) };
        for (struct view *view; (view = first_in(capture, start, end));)
                cut(view, start, end, unmap->time, slot->time);
}

/* From then on, no other memory has been at these addresses. */
static uint64_t last_unmap(const struct sharing *sharing, uint64_t start, uint64_t end)
{
        uint64_t time = sharing->earlier_unmaps;

        for (const struct range *it = sharing->unmaps; it < sharing->unmaps + SHARING_UNMAPS; it++)
                if (it->start < end && start < it->end)
                        time = max_u64(time, it->time);
        return time;
}

/* Where offset 0 would lie. */
static uint64_t base_of(const struct mapping *mapping)
{
        return mapping->start - mapping->offset;
}

/* Closes those parts of views that the snapshot does not bear out. */
static void verify(struct capture *capture, const struct snapshot *snapshot, uint64_t time)
{
        uint64_t start = 0, end;

        for (struct view *view; (view = first_in(capture, start, UINT64_MAX)); start = end) {
                start = max_u64(start, view->start);

                size_t at = BISECT(i, snapshot->n_mappings, snapshot->mappings[i].end <= start);
                const struct mapping *next =
                        at < snapshot->n_mappings ? &snapshot->mappings[at] : NULL;
                bool mapped = next && next->start <= start;

                end = min_u64(view->end, !next ? UINT64_MAX : mapped ? next->end : next->start);
                if (!mapped)
                        cut(view, start, end, time, time);
                else if (next->object != view->object ||
                         base_of(next) != view->start - view->offset)
                        cut(view, start, end, min_u64(capture->sharing.verified, time), time);
        }
}

/* For the parts of the run that have no view. It had none at `since`, and was listed at `time`. */
static void add_run(struct capture *capture, struct mapping run, uint64_t since, uint64_t time)
{
        for (uint64_t start = run.start, end; start < run.end; start = end) {
                const struct view *next = first_in(capture, start, run.end);

                end = !next ? run.end : next->start <= start ? next->end : next->start;
                if (next && next->start <= start)
                        continue;

                /* If that met the listing, the next one will tell. */
                uint64_t earliest = last_unmap(&capture->sharing, start, end);
                if (earliest < time)
                        join(&(struct view){ .capture = capture,
                                             .start = start,
                                             .end = end,
                                             .object = run.object,
                                             .offset = start - base_of(&run),
                                             .earliest = earliest,
                                             .since = max_u64(since, earliest + 1),
                                             .untold = start });
        }
}

/* What a capture inherits is dated at its beginning, and must come first. */
static uint64_t first_instant(const struct capture *capture)
{
        return capture->identity.begin + 1;
}

void sharing_apply_snapshot(struct capture *capture, const struct snapshot *snapshot)
{
        struct sharing *sharing = &capture->sharing;
        uint64_t time = capture_time(capture, snapshot->began, CLOCK_KIND_MONOTONIC);
        uint64_t since = sharing->listed
                                 ? capture_time(capture, snapshot->changed, CLOCK_KIND_MONOTONIC)
                                 : sharing->verified;

        verify(capture, snapshot, time);
        for (size_t i = 0; i < snapshot->n_mappings;) {
                struct mapping run = snapshot->mappings[i++];

                for (const struct mapping *it;
                     run.object != 0 && i < snapshot->n_mappings &&
                     (it = &snapshot->mappings[i])->start == run.end && it->object == run.object &&
                     base_of(it) == base_of(&run);
                     i++) {
                        run.end = it->end;
                        run.kind = run.kind ?: it->kind;
                }
                if (run.object != 0 && run.kind != REGION_NONE)
                        add_run(capture, run, max_u64(since, first_instant(capture)), time);
        }
        sharing->verified = max_u64(sharing->verified, time);
        sharing->listed = true;
}

void sharing_inherit(struct capture *heir, const struct capture *parent, bool complete)
{
        const struct range *range;

        if (heir->era != parent->era || rangemap_next(&heir->sharing.views, 0))
                return;
        complete &= audience_equal(audience_of(&heir->identity), audience_of(&parent->identity));
        heir->sharing.verified = complete ? heir->identity.begin : parent->sharing.verified;
        RANGEMAP_FOREACH(range, &parent->sharing.views) {
                struct view view = *view_of(range);

                view.capture = heir;
                view.since = first_instant(heir);
                view.filled &= complete;
                view.complete = 0;
                join(&view);
        }
        RANGEMAP_FOREACH(range, &parent->sharing.refused)
                if (!first_in(heir, range->start, range->end))
                        (void)rangemap_assign(&heir->sharing.refused, *range);
}

void sharing_refill(struct capture *capture)
{
        const struct range *range;

        RANGEMAP_FOREACH(range, &capture->sharing.views)
                pool_refill(view_of(range));
}

void sharing_record(struct capture *capture)
{
        CLEANUP(buffer_deinit) struct buffer body = { 0 };
        struct journal *journal = &capture->journal;
        const struct range *range;

        if (!capture->sharing.unrecorded || journal->error < 0 ||
            quota_is_stopped(&journal->quota) || capture_has_ended(capture))
                return;
        RANGEMAP_FOREACH(range, &capture->sharing.views) {
                const struct view *it = view_of(range);
                struct sidecar_view entry = { it->start,  it->end - it->start, it->object,
                                              it->offset, it->earliest,        it->since,
                                              it->filled };

                if (pool_is_active(it->pool))
                        buffer_append(&body, &entry, sizeof(entry));
        }
        if (body.failed || quota_check(&journal->quota, body.size) < 0)
                return;
        writer_note(&journal->writer, SIDECAR_VIEWS, 0, body.data, body.size);
        capture->sharing.unrecorded = false;
}

void sharing_restore(struct capture *capture, struct bytes entries, uint64_t time)
{
        uint64_t unsure = timekeeper_duration(capture_timekeeper(capture), UNSURE,
                                              capture->identity.timeline);

        capture->sharing.verified = time;
        capture->sharing.wanted = time + 1;
        for (struct sidecar_view it; bytes_read(&entries, &it, sizeof(it));)
                if (!first_in(capture, it.address, it.address + it.size))
                        join(&(struct view){ .capture = capture,
                                             .start = it.address,
                                             .end = it.address + it.size,
                                             .object = it.object,
                                             .offset = it.offset,
                                             .earliest = it.earliest,
                                             .since = it.since,
                                             .filled = it.filled,
                                             .complete = excess_u64(time, unsure) + 1,
                                             .untold = it.address });
}
