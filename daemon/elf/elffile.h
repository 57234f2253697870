/* SPDX-License-Identifier: MIT */
/* Writes one file of a layout. */
#pragma once

#include "elf/buildid.h"
#include "elf/layout.h"

/*
 * `fd` is an empty file. Fails with -EFBIG if 32-bit offsets do not reach where they have to.
 *
 * libdw confuses modules whose addresses overlap, as those of our files do. A `narrow` file is to
 * libdw no more than its first byte. Hotspot still finds it by that, but nothing unwinds through
 * it.
 */
int elf_file_write(int fd, uint32_t machine, bool narrow, const struct layout_file *file,
                   uint8_t ret_build_id[BUILD_ID_SIZE]);
