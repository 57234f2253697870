/* SPDX-License-Identifier: MIT */
/* The ELF object from which JITLink has made a graph. It drops each section that nothing reaches.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* False if such a section refers to another object, which may not exist, or if we cannot tell. */
bool llvm_object_can_be_kept_whole(const char *file, size_t size);
