/* SPDX-License-Identifier: MIT */
#include "disasm/decoder.h"

#include "base/macro.h"

const struct isa_traits *isa_traits(enum isa isa)
{
        static const struct isa_traits traits[] = {
                [ISA_X86_64] = { "x86-64", 8, 1, 15 }, [ISA_X86] = { "x86", 4, 1, 15 },
                [ISA_ARM64] = { "arm64", 8, 4, 4 },    [ISA_ARM] = { "arm", 4, 4, 4 },
                [ISA_THUMB] = { "thumb", 4, 2, 4 },
        };

        return &traits[isa];
}

int decoder_new(enum isa isa, struct decoder **ret_decoder)
{
        return isa == ISA_X86_64 || isa == ISA_X86 ? decoder_new_x86(isa, ret_decoder)
                                                   : decoder_new_arm(isa, ret_decoder);
}

void decoder_free(struct decoder *decoder)
{
        if (decoder)
                decoder->destroy(decoder);
}

void spelling_add_operand(struct spelling *spelling, struct operand operand)
{
        if (spelling->n_operands < N_ELEMENTS(spelling->operands))
                spelling->operands[spelling->n_operands++] = operand;
}
