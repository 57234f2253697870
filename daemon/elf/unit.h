/* SPDX-License-Identifier: MIT */
/* A function's compilation unit: the function, and the tree of the calls that were inlined. */
#pragma once

#include "base/buffer.h"
#include "elf/layout.h"
#include "store/inlines.h"

/* Failure shows in the buffers. */
struct dwarf_sections {
        struct buffer *abbrev, *info, *aranges, *line, *ranges, *str;
        uint8_t address_size;
};

struct unit {
        const struct placement *placement;
        const char *name;
        const struct inlines *inlines;
        const uint32_t *file_numbers; /* in the line program, for each of the calls' strings */
};

/* It refers to the line program that is appended next. */
void unit_append(const struct dwarf_sections *sections, const struct unit *unit);
