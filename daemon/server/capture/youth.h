/* SPDX-License-Identifier: MIT */
/*
 * When a child is worth a copy of what it has inherited. Most are gone within a second, so one that
 * is younger gets only a small copy.
 */
#pragma once

#include "server/capture/capture.h"

/* In nanoseconds, if the process lives on. */
uint64_t youth_left(const struct capture *capture);
bool youth_is_over(struct capture *capture);

/* Whatever its size: the youth is over, or readers could not follow the reference. */
bool youth_needs_copy(struct capture *capture);

/* A guess, which spares most children of a large parent the reading of its history. */
bool youth_copy_seems_small(const struct capture *capture);

/* `history` is the child's. Any thread may ask. */
bool youth_copy_is_small(const struct history *history);
