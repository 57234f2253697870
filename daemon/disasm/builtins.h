/* SPDX-License-Identifier: MIT */
/*
 * V8 maps its builtins a second time beside each isolate's code, for short calls, and reports only
 * the originals. The distance between the two is the only one under which all direct calls of
 * JavaScript code that have no other target meet the first byte of a builtin.
 */
#pragma once

#include "disasm/listing.h"
#include "symbolize/symbols.h"

/* A zeroed one holds no address. */
struct builtins_copy {
        uint64_t address, size;
        uint64_t original;
};

/* The copy that a function calls, if that is certain. */
struct builtins_copy builtins_find_copy(const struct listing *listing,
                                        const struct symbols *symbols);
