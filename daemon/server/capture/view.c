/* SPDX-License-Identifier: MIT */
#include "server/capture/view.h"

#include "server/capture/deferred.h"
#include "server/capture/inherit.h"

struct view *view_next(const struct capture *capture, const struct view *previous, uint64_t start,
                       uint64_t end)
{
        if (previous && previous->until != TIME_NEVER)
                return LIST_NEXT(previous, closed_link);

        const struct range *open =
                rangemap_first_in(&capture->sharing.views, previous ? previous->end : start, end);
        return open ? (struct view *)(uintptr_t)open->value : LIST_FIRST(&capture->sharing.closed);
}

/* Takes a fact from `size` addresses at `from` to those at `to`. False if it lies elsewhere. */
static bool translate(struct fact *fact, uint64_t from, uint64_t size, uint64_t to)
{
        uint64_t start = max_u64(fact->address, from);
        uint64_t end = min_u64(sum_u64(fact->address, fact->size), from + size);

        if (start >= end)
                return false;
        if (end - start != fact->size && fact->type != FACT_UNMAP)
                fact_make_gap(fact);
        fact->address = start - from + to;
        fact->size = end - start;
        return true;
}

bool view_translate(const struct view *view, struct fact *fact)
{
        return translate(fact, view->start, view_size(view), view->offset);
}

/* A worker may never call the library. The dump also has its inherited code brought to its model.
 */
static int give_dump(struct capture *capture, enum clock_kind clock, uint64_t time)
{
        struct timekeeper *keeper = capture_timekeeper(capture);

        clock = clock ?: keeper->dump_clock;
        int r = journal_create_dump(&capture->journal, &capture->identity, clock);
        if (r == 0)
                inherit_start(capture,
                              timekeeper_convert(keeper, time, capture->identity.timeline, clock));
        return r;
}

void view_deliver(struct view *view, struct backlog_item item)
{
        struct capture *capture = view->capture;
        struct audience audience = audience_of(&capture->identity);
        struct parcel *parcel = parcel_for(item.parcel, audience) ?: item.parcel;
        struct fact *fact = &item.fact;

        if (!translate(fact, view->offset, view_size(view), view->start))
                return;
        fact->time = max_u64(fact->time, view->since);
        if (fact->time >= view->doubted || capture->end.recorded ||
            (capture_has_ended(capture) && fact->time >= capture->end.time))
                return;

        item.optional = !audience_may_pass(parcel ? parcel->owner : item.owner, audience);
        if (!capture_has_dump(capture)) {
                if (item.optional && !capture_has_parent(capture))
                        return;
                if (give_dump(capture, parcel ? parcel->dump_clock : CLOCK_KIND_NONE, fact->time) <
                    0)
                        parcel = NULL;
        }
        backlog_item_attach(&item, parcel);
        capture->schedule.caught_up =
                min_u64(capture->schedule.caught_up,
                        timekeeper_convert(capture_timekeeper(capture), fact->time,
                                           capture->identity.timeline, CLOCK_KIND_MONOTONIC));
        capture_defer_item(capture, item);
}

/* What happened before this time cannot have overwritten any name that the view has. */
static uint64_t names_since(const struct view *view)
{
        const struct capture *capture = view->capture;

        return capture_has_parent(capture) && view->since <= capture->identity.begin + 1
                       ? capture->lineage.parent.time + 1
                       : view->since;
}

void view_restate(struct view *view, struct fact fact, struct parcel *parcel)
{
        if (fact.time >= names_since(view) ||
            parcel_for(parcel, audience_of(&view->capture->identity)))
                view_deliver(view,
                             (struct backlog_item){ fact, .restated = true, .author = NO_AUTHOR,
                                                    .owner = AUDIENCE_NONE, .parcel = parcel });
}
