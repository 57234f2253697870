/* SPDX-License-Identifier: MIT */
/* The functions that an ELF file names. `elf` may be NULL. */
#pragma once

#include <gelf.h>

#include "native/symtab.h"

/* Those of its SHT_SYMTAB or its SHT_DYNSYM. Returns whether it has that table. */
bool elf_symbols_add(struct symtab *table, Elf *elf, uint32_t type);

/* The stubs by which it calls other files, as NAME@plt. `functions` are its own. */
void elf_symbols_add_plt(struct symtab *stubs, Elf *elf, const struct symtab *functions);
