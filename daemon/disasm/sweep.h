/* SPDX-License-Identifier: MIT */
#pragma once

#include "disasm/isa.h"

/* Instructions and data that cover the code, by offset. They are the caller's even after a failure.
 */
int sweep_code(enum isa isa, uint64_t address, struct bytes code,
               struct instruction **ret_instructions, size_t *ret_count);
