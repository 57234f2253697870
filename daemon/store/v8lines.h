/* SPDX-License-Identifier: MIT */
/*
 * V8 11 frees a script's name before it writes it to a line entry, unless the string was flat. The
 * name then has its true length, but the allocator's bytes at its start, and NULs among them, which
 * also put a reader out of step with the entries that follow.
 */
#pragma once

#include "base/buffer.h"
#include "store/foreign.h"

/* Gives a function with spoiled names its lines anew, in `storage`. Leaves any other alone. */
void v8_mend_lines(struct foreign_item *item, struct buffer *storage);

/* For a reader that hands out views: one copy of each mended table, by its item's offset. */
struct mended_lines;

struct mended_lines *mended_lines_new(void);
void mended_lines_free(struct mended_lines *mended);

/* Points `lines` at the lasting copy. */
int mended_lines_keep(struct mended_lines *mended, uint64_t offset, struct bytes *lines);
