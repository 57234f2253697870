/* SPDX-License-Identifier: MIT */
/* Making some bytes of inlined code stand for the outermost function alone. */
#pragma once

#include "base/rangemap.h"
#include "store/inlines.h"

/* Those bytes leave their calls, and get the line of the outermost one. The rows are sorted. */
void outermost_apply(const struct rangemap *offsets, struct inlines *inlines, struct line **rows,
                     size_t *n_rows);
