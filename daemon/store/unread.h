/* SPDX-License-Identifier: MIT */
/*
 * What a running process has written to a ring or a followed dump, and no daemon has stored. It
 * may stay so for long, as a process that is idle does not come back to a restarted daemon.
 */
#pragma once

#include "model/timeline.h"
#include "store/metadata.h"

/*
 * Adds a gap for each such record, so that the code which it replaces keeps no name. This takes the
 * right to see the process's descriptors, and does nothing without. `entries` are the sidecar's.
 * `ret_since` gets the time of the earliest, or 0.
 */
int unread_add_gaps(struct timeline *timeline, const struct identity *identity,
                    const struct metadata *meta, struct bytes entries, uint64_t *ret_since);
