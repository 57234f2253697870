/* SPDX-License-Identifier: MIT */
/*
 * Where a frame keeps its return address and its caller's rbp, by its instructions. They are run on
 * symbols in place of the registers and the stack, so the answer serves every sample at an address.
 */
#pragma once

#include "unwind/emulate.h"

/* Each is a symbol, or 0 if it is not known. */
struct layout {
        uint64_t return_slot, bp;
};

struct layouts {
        struct layout by_exit; /* on some way from here to a return */

        /* In another entry, which goes on to the function's start: where rsp will be by then. */
        uint64_t sp_at_start;

        /* The rest is by some way from the function's start to here. */
        bool is_reached;
        bool has_frame_pointer;
        bool is_bp_scratch;     /* rbp is neither the frame's own pointer, nor still the caller's */
        struct layout by_entry; /* relative to rsp */
};

/* Of the cursor's instruction, which lies in the site. It lasts as long as the space's cache. */
const struct layouts *layouts_find(const struct space *space, const struct site *site,
                                   const struct cursor *cursor);

/* What a symbol stands for in a frame, or 0. */
uint64_t layout_resolve(uint64_t symbol, const struct emulation *state);

static inline bool layout_is_by_frame_pointer(const struct layout *layout)
{
        return symbol_is_near(layout->return_slot, SYMBOL_BP);
}
