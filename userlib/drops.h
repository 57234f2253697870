/* SPDX-License-Identifier: MIT */
/*
 * Tells the daemon which addresses a dropped record was about, so that only those lose their names.
 * The list is in the ring's header, where it outlives the process. No thread waits for another.
 */
#pragma once

#include "system.h"

/* The size of the largest function that was loaded, which bounds what a move can overwrite. */
extern _Atomic uint64_t drops_largest_function;

/*
 * `extent` is the size of a load or patch, or the target of a move. It happened between the time in
 * `header` and `last`.
 */
void drops_note(struct wire_ring *ring, const struct wire_record *header, uint64_t extent,
                uint64_t last);

/* Leaves out a drop that another thread is noting just then. */
void drops_copy(struct wire_ring *ring, const struct wire_ring *from);
