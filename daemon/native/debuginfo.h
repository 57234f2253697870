/* SPDX-License-Identifier: MIT */
/* Lines and inlined calls from DWARF. A compilation unit is read once, when it is first needed. */
#pragma once

#include <elfutils/libdw.h>

#include "base/rangemap.h"
#include "native/elfreader.h"

/* A zeroed one knows nothing. */
struct debuginfo {
        struct elf_reader file, common; /* the second has what dwz moved out of several files */
        Dwarf *dwarf, *common_dwarf;
        char *path; /* of the first, which may refer to others from there */

        struct debug_unit *units;
        size_t n_units;
        struct rangemap by_address; /* with their indexes as values */
};

/* What it points to belongs to the debuginfo. */
struct debug_frame {
        const char *name;   /* mangled; NULL for the function itself */
        const char *folder; /* that `file` is relative to, or NULL */
        const char *file;   /* or NULL */
        uint32_t line;
};

/* Takes the file over if it has DWARF, and returns whether it did. It lies beneath `root`. */
bool debuginfo_init(struct debuginfo *info, struct elf_reader *file, const char *root);
void debuginfo_deinit(struct debuginfo *info);

/* From the innermost inlined call to the function, which is there even if nothing is known. */
size_t debuginfo_find(struct debuginfo *info, uint64_t address, struct debug_frame *ret_frames,
                      size_t n_max);
