/* SPDX-License-Identifier: MIT */
/* The ELF object from which JITLink has made a graph. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * The linker drops each section that nothing reaches. This is false if only those import some
 * symbol, which need not exist then, or if we cannot tell.
 */
bool llvm_object_can_be_kept_whole(const char *file, size_t size);
