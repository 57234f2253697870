/* SPDX-License-Identifier: MIT */
/*
 * A capture's JIT memory, from the tracker's snapshots. Memory that has stopped being executable is
 * remembered while it is mapped, because its names live on. Times are on the timeline.
 */
#pragma once

#include "base/rangemap.h"
#include "server/capture/journal.h"
#include "server/tracker/observer.h"

struct regions {
        struct journal *journal;
        struct rangemap known; /* a range's time is its kind, and its value its backing */
        uint64_t time;         /* of the latest fact */
        uint64_t unwatched;    /* since then no daemon saw the process, until the first snapshot */
        bool from_snapshot;
        bool tracked;
        bool young;    /* of a child that may yet be short-lived */
        bool withheld; /* a young one has too many to store, so the files lag behind */
};

void regions_note_tracked(struct regions *regions);

/* Takes up what an earlier daemon recorded. */
int regions_restore(struct regions *regions, const struct history *history);
void regions_copy(struct regions *heir, const struct regions *regions);

/* Stores what was withheld. */
void regions_mature(struct regions *regions);

static inline bool regions_may_have(const struct regions *regions, uint64_t start, uint64_t end)
{
        return !regions->from_snapshot || rangemap_first_in(&regions->known, start, end);
}

/* Whether all that is known of the range is this part of this shared file already. */
bool regions_have_backing(const struct regions *regions, uint64_t start, uint64_t end,
                          uint64_t backing);

void regions_cut(struct regions *regions, uint64_t time, uint64_t start, uint64_t end);

/* Calls `gone` for each known range that is no longer mapped, though no event said so. */
void regions_apply_snapshot(struct regions *regions, const struct snapshot *snapshot, uint64_t time,
                            void (*gone)(void *userdata, uint64_t start, uint64_t end),
                            void *userdata);
