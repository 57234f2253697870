/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

/* How much memory a file's segments span; 0 unless it is an ELF file that can be read. */
uint64_t elf_span(const char *path);
