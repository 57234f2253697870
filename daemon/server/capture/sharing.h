/* SPDX-License-Identifier: MIT */
/*
 * Which shared objects a capture's process maps, where, and since when. A view is a run of adjacent
 * mappings of one object, of which some part is or has been executable. Times are on the timeline.
 */
#pragma once

#include "server/capture/capture.h"

void sharing_apply_snapshot(struct capture *capture, const struct snapshot *snapshot);

/* For an unmap, or a gap that stands for one. */
void sharing_cut(struct capture *capture, const struct fact *unmap);

/* For a child, or a successor. `complete`: it inherits all that the parent has by its beginning. */
void sharing_inherit(struct capture *heir, const struct capture *parent, bool complete);

/* For a capture that has had to refuse code, and has room again. */
void sharing_refill(struct capture *capture);

/* Adds any change to the next commit, for a later daemon. */
void sharing_record(struct capture *capture);

/* `entries` is the body of the latest SIDECAR_VIEWS, and `time` that of the last commit. */
void sharing_restore(struct capture *capture, struct bytes entries, uint64_t time);
