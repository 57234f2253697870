/* SPDX-License-Identifier: MIT */
/* Writes one file of a layout. */
#pragma once

#include "elf/buildid.h"
#include "elf/layout.h"

/* `fd` is an empty file. Fails with -EFBIG if 32-bit offsets do not reach where they have to. */
int elf_file_write(int fd, uint32_t machine, const struct layout_file *file,
                   uint8_t ret_build_id[BUILD_ID_SIZE]);
