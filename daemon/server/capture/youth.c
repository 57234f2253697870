/* SPDX-License-Identifier: MIT */
#include "server/capture/youth.h"

#include "store/versions.h"

#define YOUTH NS_PER_S
#define SMALL_COPY (32 * KIB)

uint64_t youth_left(const struct capture *capture)
{
        return excess_u64(YOUTH, process_age(&capture->process));
}

/* Of one that is gone, a late daemon may know only when it was last heard of. */
bool youth_is_over(struct capture *capture)
{
        if (!capture_has_ended(capture) && youth_left(capture) > 0)
                return false;
        if (!capture_has_ended(capture) && !process_has_exited(&capture->process))
                return true;

        bool seen = capture->lineage.forked && capture->captures->tracker &&
                    (capture->end.reason == END_EXIT || capture->end.reason == END_EXEC);
        struct timekeeper *keeper = capture_timekeeper(capture);
        enum clock_kind timeline = capture->identity.timeline;

        return timekeeper_convert(keeper, seen ? capture->end.time : capture->journal.latest,
                                  timeline, CLOCK_KIND_MONOTONIC) >=
               timekeeper_convert(keeper, capture->identity.begin, timeline, CLOCK_KIND_MONOTONIC) +
                       YOUTH;
}

/* Whether those who may read the capture can follow its reference to this ancestor. */
static bool is_within_reach(const struct capture *capture, const struct item *ancestor)
{
        const char *path = capture->journal.path;

        return capture->identity.private || capture->identity.uid == 0 || !ancestor->path ||
               strncmp(ancestor->path, path, (size_t)(basename(path) - path)) == 0;
}

bool youth_needs_copy(struct capture *capture)
{
        unsigned depth = 0;

        for (const struct item *it = capture->journal.quota.item->parent; it; it = it->parent)
                if (!is_within_reach(capture, it) || ++depth == HISTORY_ANCESTORS_MAX / 2)
                        return true;
        return youth_is_over(capture);
}

bool youth_copy_seems_small(const struct capture *capture)
{
        uint64_t bytes = 0;

        for (const struct item *it = capture->journal.quota.item->parent; it; it = it->parent) {
                const struct capture *ancestor = capture_find_by_id(capture->captures, it->id);

                bytes += ancestor ? ancestor->code.live_bytes : it->status.bytes;
        }
        return bytes <= SMALL_COPY;
}

bool youth_copy_is_small(const struct history *history)
{
        CLEANUP(buffer_deinit) struct buffer copy = { 0 };
        struct function function;

        for (size_t i = 0; i < history->timeline.n_versions && copy.size <= SMALL_COPY; i++) {
                const struct version *version = &history->timeline.versions[i];

                if (!history_is_borrowed(version))
                        continue;
                if (version->size > SMALL_COPY || history_read(history, version, &function) < 0)
                        return false;
                sidecar_append_whole_load(&copy, SIDECAR_LOAD, ORIGIN_INHERITED, 0, &function);
        }
        size_t gaps = history->timeline.n_gaps *
                      (sizeof(struct sidecar_entry_header) + sizeof(struct sidecar_gap));
        return copy.size + gaps <= SMALL_COPY && !copy.failed;
}
