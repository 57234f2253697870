/* SPDX-License-Identifier: MIT */
/* The instruction sets. */
#pragma once

#include "disasm/decoder.h"

struct isa_traits {
        const char *name;
        uint8_t pointer_size;
        uint8_t unit; /* instructions are multiples of it */
        uint8_t longest;
        struct decoder *(*decoder_new)(enum isa isa);
};

const struct isa_traits *isa_traits(enum isa isa);
