/* SPDX-License-Identifier: MIT */
#include "disasm/isa.h"

const struct isa_traits *isa_traits(enum isa isa)
{
        static const struct isa_traits traits[] = {
                [ISA_X86_64] = { "x86-64", 8, 1, 15, decoder_new_x86 },
                [ISA_X86] = { "x86", 4, 1, 15, decoder_new_x86 },
                [ISA_ARM64] = { "arm64", 8, 4, 4, decoder_new_arm },
                [ISA_ARM] = { "arm", 4, 4, 4, decoder_new_arm },
                [ISA_THUMB] = { "thumb", 4, 2, 4, decoder_new_arm },
        };

        return &traits[isa];
}
