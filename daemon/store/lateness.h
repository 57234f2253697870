/* SPDX-License-Identifier: MIT */
/*
 * A fact is late if it was stored after a checkpoint, but is dated among the facts that the
 * checkpoint has condensed. Those are gone, so what it might have changed becomes unknown.
 */
#pragma once

#include "model/timeline.h"

/* What one pass over a sidecar has learnt. Every fact goes through one of the functions below. */
struct lateness {
        uint64_t earliest;       /* falls to the time of each late fact */
        struct rangemap revised; /* condensed loads that have the time of a move or a patch */
};

int lateness_add_late(struct lateness *lateness, struct timeline *timeline, const struct fact *fact,
                      uint64_t move_size);
int lateness_add_in_time(struct lateness *lateness, struct timeline *timeline,
                         const struct fact *fact, bool condensed);

static inline void lateness_deinit(struct lateness *lateness)
{
        rangemap_deinit(&lateness->revised);
}
