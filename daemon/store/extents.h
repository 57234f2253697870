/* SPDX-License-Identifier: MIT */
/*
 * The parts of a dump that some entries of its sidecar need. Laid end to end they are a dump again:
 * the header, the records that those entries refer to, and all from some offset on.
 */
#pragma once

#include "store/sidecar.h"

struct extent {
        uint64_t start, end;
        uint64_t position; /* of its start, once they are laid end to end */
};

struct extents {
        struct extent *all; /* in order; the last has no end */
        size_t count;
};

/* `tail` is the offset from which all is needed. Deinitialize it even after a failure. */
int extents_init(struct extents *extents, struct bytes entries, uint64_t tail);
void extents_deinit(struct extents *extents);

/* False if any of these bytes is left out. */
bool extents_map(const struct extents *extents, uint64_t offset, uint64_t size,
                 uint64_t *ret_position);

/* How much is left of a dump of this size. */
uint64_t extents_size(const struct extents *extents, uint64_t dump_size);
