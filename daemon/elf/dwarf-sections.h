/* SPDX-License-Identifier: MIT */
/* The DWARF sections of an ELF file, in this machine's byte order. */
#pragma once

#include "elf/unit.h"

/* Adds a compilation unit for the function, even if it has no lines. */
void dwarf_append_function(const struct dwarf_sections *sections,
                           const struct placement *placement);

/* Joins the functions' unwind tables into an .eh_frame that is to lie at `offset`. */
void dwarf_join_frames(struct buffer *eh_frame, uint64_t offset, struct placement *const *members,
                       size_t n_members);
