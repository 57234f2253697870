/* SPDX-License-Identifier: MIT */
/* The DWARF sections of an ELF file, in this machine's byte order. */
#pragma once

#include "base/buffer.h"
#include "elf/layout.h"

/* Failure shows in the buffers. */
struct dwarf_lines {
        struct buffer *abbrev, *info, *aranges, *line;
        uint8_t address_size;
};

/* Adds a compilation unit for the function, if it has lines. */
void dwarf_append_lines(const struct dwarf_lines *sections, const struct placement *placement);

/* Joins the functions' unwind tables into an .eh_frame that is to lie at `offset`. */
void dwarf_join_frames(struct buffer *eh_frame, uint64_t offset, struct placement *const *members,
                       size_t n_members);
