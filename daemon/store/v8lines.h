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
