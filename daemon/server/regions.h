/* SPDX-License-Identifier: MIT */
/*
 * A capture's JIT memory. Memory that has stopped being executable is remembered while it is
 * mapped, because its names live on. Times that come from the tracker are CLOCK_MONOTONIC.
 */
#pragma once

#include "server/capture.h"

/* These two add notes to the capture's writer. */
void regions_apply_unmap(struct capture *capture, const struct unmap_hint *hint);
void regions_apply_snapshot(struct capture *capture, const struct snapshot *snapshot);

void regions_copy(struct capture *heir, const struct capture *capture);

/* For a region that an earlier daemon recorded. */
int regions_restore(struct capture *capture, const struct region *region);
