/* SPDX-License-Identifier: MIT */
#include "store/instants.h"

#include "base/macro.h"
#include "store/counter.h"

uint64_t history_latest(const struct history *history)
{
        const struct timeline *timeline = &history->timeline;
        uint64_t latest = max_u64(history->identity.begin, history->meta.since);

        if (history->meta.end != TIME_NEVER)
                return max_u64(history->meta.end, 1) - 1;

        if (timeline->n_versions > 0)
                latest = max_u64(latest, timeline->versions[timeline->n_versions - 1].begin);
        /* A capture has its gaps committed, but for the one that follows its last commit. */
        if (timeline->n_gaps > 0 && !history_is_capture(history))
                latest = max_u64(latest, timeline->gaps[timeline->n_gaps - 1].begin);
        /* A busy process always has records that came after the daemon's answer. */
        if (history->synced && history->unread_since > 0)
                return max_u64(latest, history->unread_since - 1);

        latest = max_u64(latest, history_last_commit(history));
        if (history->running) {
                struct anchor now;

                counter_take_anchor(&now);
                latest = max_u64(latest, anchor_get(&now, history->identity.timeline));
        }
        return latest;
}

int history_coverage_time(const struct history *history, uint64_t *ret_time)
{
        *ret_time = history_latest(history);
        if (history->running)
                return 0;

        struct coverage last = timeline_coverage(&history->timeline, *ret_time);
        if (last.mapped_bytes > 0 && (last.functions > 0 || last.unknown_bytes > 0))
                return 0;

        /* A tidy runtime unloads its code first, which is no lack of names. */
        uint64_t names_end = 0;
        for (size_t i = 0; i < history->timeline.n_versions; i++)
                if (!version_is_auxiliary(&history->timeline.versions[i]))
                        names_end = max_u64(names_end, history->timeline.versions[i].end);
        if (last.mapped_bytes > 0 && names_end == 0)
                return 0;

        int r = timeline_peak_time(&history->timeline, min_u64(*ret_time, names_end - 1), ret_time);
        *ret_time = max_u64(*ret_time, history->meta.since);
        return r;
}
