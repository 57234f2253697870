/* SPDX-License-Identifier: MIT */
/* HotSpot's table of the instructions in a compiled method that it links or keeps pointers in. */
#pragma once

#include <stddef.h>

#include "frame.h"

/* A relocInfo array, as in HotSpot's relocInfo.hpp. */
struct relocations {
        const uint16_t *start, *end;
        const uint8_t *origin; /* from which its offsets count */
        unsigned type_bits, offset_bits;
};

/* Gives at most `room`, for the code of this size. None if the table does not fit the code. */
size_t relocations_read(struct relocations table, const uint8_t *code, size_t size,
                        struct hotspot_relocation *ret_entries, size_t room);
