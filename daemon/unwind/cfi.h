/* SPDX-License-Identifier: MIT */
/* Unwinding by the call frame information of an ELF file, or of a JIT function. */
#pragma once

#include <elfutils/libdw.h>

#include "base/rangemap.h"
#include "store/function.h"
#include "unwind/cursor.h"

/* A zeroed one has no rules. */
struct cfi {
        Dwarf_CFI *tables;
        struct rangemap rules; /* those found so far, as Dwarf_Frame or NULL */

        /* For a function: a file that is made up around its table. */
        Elf *elf;
        void *image;
};

/* Borrows the file. */
void cfi_init(struct cfi *cfi, Elf *elf);
void cfi_init_function(struct cfi *cfi, const struct function *function);
void cfi_deinit(struct cfi *cfi);

/* The rules at an address of the file's or the function's, or NULL. */
Dwarf_Frame *cfi_find(struct cfi *cfi, uint64_t address);

/* Whether they are those of the code that a signal's handler returns to. NULL is not. */
bool cfi_is_signal_frame(Dwarf_Frame *rules);

enum unwound cfi_step(Dwarf_Frame *rules, struct cursor *cursor);
