/* SPDX-License-Identifier: MIT */
#pragma once

#include "disasm/isa.h"

/* A new array of instructions and data that cover the code, by offset. */
struct instruction *sweep_code(enum isa isa, uint64_t address, struct bytes code,
                               size_t *ret_count);
