/* SPDX-License-Identifier: MIT */
/*
 * A JVM reports a method while it may already run, and so be partly linked. This undoes all that
 * HotSpot does to x86-64 code after compiling it, and marks the operands that differ in each run.
 */
#pragma once

#include "adapters/jvm/frame.h"
#include "disasm/decoder.h"
#include "store/history.h"

/* What stands for an operand of the instruction at some offset. */
enum mark {
        MARK_NONE,
        MARK_OOP, /* the last, like the following */
        MARK_METADATA,
        MARK_PATCHED, /* a pointer that is filled in when the instruction first runs */
        MARK_CLASS_BASE,
        MARK_VIRTUAL_CALL,
        MARK_BOUND_CALL, /* of one certain method */
        MARK_FIELD,      /* the first: an offset that is filled in likewise */
        MARK_ENTRY,      /* the whole instruction */
        MARK_PADDING,    /* which is left out */
};

/* Zeroed unless the function is a JVM's. */
struct hotspot_frame hotspot_frame_of(const struct history *history,
                                      const struct function *function);

/* `code` is a copy of the function's. It and `marks` have its size. */
void hotspot_unlink(const struct hotspot_frame *frame, const struct function *function,
                    uint8_t *code, uint8_t *marks);

/* Adds the marks that need the instructions. Returns whether the code's layout varies by run. */
bool hotspot_mark(const struct hotspot_frame *frame, struct bytes code,
                  const struct instruction *instructions, size_t count, uint8_t *marks);

/* Whether it is room that a JVM fills as it goes, or has its own data in. No two runs agree on it.
 */
bool hotspot_is_buffer(const struct hotspot_frame *frame, const struct function *function);
