/* SPDX-License-Identifier: MIT */
/*
 * Unwind tables, in the .eh_frame format of the Linux Standard Base. A normal table describes one
 * function as if it lay right after the code rounded up to 8 bytes, which is where perf puts it.
 * It has only relative pointers, and so stays true wherever the function moves.
 */
#pragma once

#include "base/buffer.h"
#include "base/macro.h"
#include "store/function.h"

#define EH_FRAME_MAX (16 * MIB)

/*
 * Fills the empty `table` from untrusted bytes that lay at `raw_address`, keeping the FDEs that lie
 * within the function. Returns NULL, or a static cause; the table is then to be thrown away.
 */
const char *eh_frame_normalize(struct bytes raw, uint64_t raw_address,
                               const struct function *function, struct buffer *table);

/* The .eh_frame_hdr that is to follow a normal table. */
size_t eh_frame_header_size(struct bytes table);
void eh_frame_append_header(struct buffer *buffer, struct bytes table);
