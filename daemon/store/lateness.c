/* SPDX-License-Identifier: MIT */
#include "store/lateness.h"

#include "base/macro.h"

/* Their own loads may be from before the fact, which would then have ended or changed them. */
static int doubt_revised(struct timeline *timeline, struct rangemap *revised,
                         const struct fact *fact)
{
        uint64_t start = fact->address, end = sum_u64(start, fact_span(fact));
        int r = 0;

        for (const struct range *it; r == 0 && (it = rangemap_first_in(revised, start, end));) {
                struct fact gap = fact_gap(it->start, it->end - it->start, it->time, it->time);

                start = it->end;
                if (it->time <= fact->time)
                        continue;
                rangemap_remove(revised, it->start);
                r = timeline_add(timeline, &gap);
        }
        return r;
}

/* What became of code that is reported this late may be among the facts that were condensed. */
int lateness_add_late(struct lateness *lateness, struct timeline *timeline, const struct fact *fact,
                      uint64_t move_size)
{
        struct fact gap = fact_gap(fact->address, fact->size, fact->time, fact->time);
        struct fact unload = { fact->time, fact->address, .type = FACT_UNLOAD };

        lateness->earliest = min_u64(lateness->earliest, fact->time);
        /* It gives no name, so it can give no wrong one, and must not take any away. */
        if (fact->observed)
                return timeline_add(timeline, fact);
        /* A gap's window covers what was stored before it. */
        int r = fact->type == FACT_GAP ? 0 : doubt_revised(timeline, &lateness->revised, fact);
        if (r < 0 || fact->type != FACT_MOVE)
                return r ?: timeline_add(timeline, fact->type == FACT_LOAD ? &gap : fact);
        gap = fact_gap(fact->target, move_size ?: 1, fact->time, fact->time);
        return timeline_add(timeline, &unload)
                       ?: timeline_add(timeline, &gap)
                       ?: doubt_revised(timeline, &lateness->revised, &gap);
}

int lateness_add_in_time(struct lateness *lateness, struct timeline *timeline,
                         const struct fact *fact, bool condensed)
{
        struct range range = { fact->address, sum_u64(fact->address, fact->size),
                               .time = fact->time };
        bool revised = condensed && fact->type == FACT_LOAD &&
                       (fact->detail == ORIGIN_MOVED || fact->detail == ORIGIN_PATCHED);

        return timeline_add(timeline, fact)
                       ?: revised ? rangemap_assign(&lateness->revised, range)
                                  : 0;
}
