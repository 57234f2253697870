/* SPDX-License-Identifier: MIT */
#include "store/metadata.h"

#include "base/cleanup.h"
#include "base/macro.h"
#include "store/statedir.h"

static int add_anchor(struct clock_map *clocks, struct anchor anchor)
{
        /* Conversions need rising anchors, and a suspend may reset the counter. */
        if (clocks->n_anchors > 0) {
                const struct anchor *last = &clocks->anchors[clocks->n_anchors - 1];

                for (enum clock_kind kind = CLOCK_KIND_MONOTONIC; kind <= CLOCK_KIND_RAW; kind++)
                        if (anchor_get(&anchor, kind) <= anchor_get(last, kind))
                                return 0;
        }
        return ARRAY_APPEND(clocks->anchors, clocks->n_anchors, anchor);
}

int metadata_read(struct metadata *meta, const struct sidecar_entry *entry)
{
        struct sidecar_parent parent;
        struct sidecar_commit commit;

        switch (entry->type) {
        case SIDECAR_COMMIT:
                commit = SIDECAR_BODY(entry, struct sidecar_commit);
                meta->dump_size = commit.dump_size;
                return add_anchor(&meta->clocks, commit.anchor);
        case SIDECAR_ANCHOR:
                return add_anchor(&meta->clocks, SIDECAR_BODY(entry, struct anchor));
        case SIDECAR_CONDENSED:
                meta->since = SIDECAR_BODY(entry, struct sidecar_condensed).time;
                meta->forks = entry->body;
                return bytes_skip(&meta->forks, sizeof(struct sidecar_condensed)) ? 0 : -EBADMSG;
        case SIDECAR_PERF_ANCHOR:
                return add_anchor(&meta->perf_clock, SIDECAR_BODY(entry, struct anchor));
        case SIDECAR_DUMP:
                if (entry->detail != CLOCK_KIND_MONOTONIC && entry->detail != CLOCK_KIND_COUNTER)
                        return -EBADMSG;
                meta->dump_clock = entry->detail;
                meta->machine = SIDECAR_BODY(entry, uint32_t);
                return 0;
        case SIDECAR_PARENT:
                parent = SIDECAR_BODY(entry, struct sidecar_parent);
                parent.id[sizeof(parent.id) - 1] = '\0';
                if (statedir_id_pid(parent.id) == 0)
                        return -EBADMSG;
                memcpy(meta->parent, parent.id, sizeof(parent.id));
                meta->fork_time = parent.time;
                return 0;
        case SIDECAR_INHERITED:
                meta->copied = true;
                return 0;
        case SIDECAR_TRACKED:
                meta->tracked = true;
                return 0;
        case SIDECAR_LOSS:
                if (entry->detail < LOSS_REASON_COUNT)
                        meta->losses.counts[entry->detail] += SIDECAR_BODY(entry, uint64_t);
                else
                        meta->losses.unknown = true;
                return 0;
        case SIDECAR_LOSS_UNKNOWN:
                meta->losses.unknown = true;
                return 0;
        case SIDECAR_END:
                meta->end = SIDECAR_BODY(entry, uint64_t);
                meta->end_reason = entry->detail;
                return 0;
        default:
                return 0;
        }
}

bool metadata_covers(const struct metadata *meta, uint64_t time)
{
        struct bytes forks = meta->forks;

        for (uint64_t fork; time < meta->since && bytes_read(&forks, &fork, sizeof(fork));)
                if (fork == time)
                        return true;
        return time >= meta->since;
}

void metadata_deinit(struct metadata *meta)
{
        free(meta->clocks.anchors);
        free(meta->perf_clock.anchors);
}
