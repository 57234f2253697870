/* SPDX-License-Identifier: MIT */
/*
 * An ELF file of which libelf reads only the parts that are asked for, and the search for the files
 * that hold a program's debugging information. That never leaves this machine.
 */
#pragma once

#include <gelf.h>

#include "elf/buildid.h"

#define DEBUG_ROOT "/usr/lib/debug"

/* A zeroed one is closed. */
struct elf_reader {
        Elf *elf;
        int fd;
        struct build_id id;
};

/* These close what it had, and return false unless it is a regular ELF file. */
bool elf_reader_open(struct elf_reader *reader, const char *path);
bool elf_reader_take(struct elf_reader *reader, int fd);
void elf_reader_deinit(struct elf_reader *reader);

/* Gives up the descriptor, as a recording may have thousands of files. What was read stays. */
void elf_reader_finish(struct elf_reader *reader);

/*
 * Opens the separate debug file of the file that has `path` beneath `root`, which may be "". It is
 * known by `id`, or without one by the checksum in `binary`, which may be NULL.
 */
bool elf_reader_open_debug(struct elf_reader *reader, const char *root, const char *path,
                           const struct build_id *id, Elf *binary);

/* The first of that name, or NULL. `elf` may be NULL. */
Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *ret_header);
