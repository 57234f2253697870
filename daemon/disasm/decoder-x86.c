/* SPDX-License-Identifier: MIT */
/* x86 and x86-64 by Zydis, which unlike Capstone 4 knows all of AVX-512. */
#include <Zydis/Zydis.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/macro.h"
#include "disasm/decoder.h"

/* Linux maps nothing below, so a smaller absolute operand is an offset, as in fs:[0x28]. */
#define LOWEST_ADDRESS 0x10000

/* In instructions: how far a number is followed to see whether it is dereferenced. */
#define LOOKAHEAD 16

struct x86_decoder {
        struct decoder decoder;
        ZydisDecoder zydis;
        ZydisFormatter formatter;
        uint64_t address_mask;
};

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
        switch (decoded->mnemonic) {
        case ZYDIS_MNEMONIC_INT3:
        case ZYDIS_MNEMONIC_HLT:
        case ZYDIS_MNEMONIC_UD0:
        case ZYDIS_MNEMONIC_UD1:
        case ZYDIS_MNEMONIC_UD2:
                return FLOW_TRAP;
        case ZYDIS_MNEMONIC_XABORT:
        case ZYDIS_MNEMONIC_XEND:
                return FLOW_NEXT;
        default:
                break;
        }

        switch (decoded->meta.category) {
        case ZYDIS_CATEGORY_CALL:
                return FLOW_CALL;
        case ZYDIS_CATEGORY_COND_BR:
                return FLOW_BRANCH;
        case ZYDIS_CATEGORY_UNCOND_BR:
        case ZYDIS_CATEGORY_RET:
                return FLOW_JUMP;
        default:
                return FLOW_NEXT;
        }
}

static void find_target(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand,
                        uint64_t address, struct instruction *instruction)
{
        bool reads = operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                     operand->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
                     operand->mem.base == ZYDIS_REGISTER_RIP && operand->size >= 8;
        bool goes = operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative;

        if ((reads || goes) && ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(decoded, operand, address,
                                                                     &instruction->target))) {
                instruction->has_target = true;
                instruction->read_size = reads ? (uint8_t)min_u64(operand->size / 8, 64) : 0;
        }
}

static bool x86_decode(struct decoder *decoder, struct bytes code, uint64_t address,
                       struct instruction *ret_instruction)
{
        struct x86_decoder *x86 = (struct x86_decoder *)decoder;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        ZydisDecodedInstruction decoded;
        ZydisDecoderContext context;

        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&x86->zydis, &context, code.data, code.size,
                                                        &decoded)))
                return false;

        *ret_instruction =
                (struct instruction){ .size = decoded.length, .flow = flow_of(&decoded) };
        if (decoded.attributes & ZYDIS_ATTRIB_IS_RELATIVE &&
            ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&x86->zydis, &context, &decoded, operands,
                                                    decoded.operand_count_visible)))
                for (size_t i = 0; i < decoded.operand_count_visible; i++)
                        find_target(&decoded, &operands[i], address, ret_instruction);
        ret_instruction->target &= x86->address_mask;
        return true;
}

/* V8 reaches its C++ functions from r13, which points to the isolate, wherever malloc put that. */
static bool is_distance_from_isolate(const ZydisDecodedInstruction *decoded, const char *text,
                                     uint64_t distance)
{
        return decoded->mnemonic == ZYDIS_MNEMONIC_LEA && decoded->operand_width == 64 &&
               strstr(text, "[r13-") && distance >= MIB;
}

static void add_token(const struct x86_decoder *x86, const ZydisDecodedInstruction *decoded,
                      ZydisTokenType type, const char *token, struct spelling *spelling)
{
        size_t start = strlen(spelling->text);

        snprintf(spelling->text + start, sizeof(spelling->text) - start, "%s", token);
        if (type != ZYDIS_TOKEN_ADDRESS_ABS && type != ZYDIS_TOKEN_IMMEDIATE &&
            type != ZYDIS_TOKEN_DISPLACEMENT)
                return;

        bool negated = start > 0 && spelling->text[start - 1] == '-';
        uint64_t value = strtoull(token, NULL, 16);
        bool is_address =
                type == ZYDIS_TOKEN_ADDRESS_ABS &&
                (decoded->attributes & ZYDIS_ATTRIB_IS_RELATIVE || value >= LOWEST_ADDRESS);

        is_address |= is_distance_from_isolate(decoded, spelling->text, value);
        spelling_add_operand(spelling, (struct operand){
                                               is_address ? OPERAND_ADDRESS : OPERAND_NUMBER,
                                               (negated ? -value : value) & x86->address_mask,
                                               start,
                                               strlen(spelling->text) - start,
                                       });
}

static ZydisRegister whole_register(ZydisRegister part)
{
        return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

/* Whether `code` uses a register as a base before it changes it, branches or calls. */
static bool dereferences(const struct x86_decoder *x86, struct bytes code, ZydisRegister pointer)
{
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        ZydisDecodedInstruction decoded;
        bool holds = true;

        for (size_t n = 0, at = 0; holds && n < LOOKAHEAD; n++, at += decoded.length) {
                if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&x86->zydis, code.data + at,
                                                         code.size - at, &decoded, operands)))
                        return false;
                if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP)
                        continue;

                holds = flow_of(&decoded) == FLOW_NEXT;
                for (size_t i = 0; i < decoded.operand_count; i++) {
                        const ZydisDecodedOperand *operand = &operands[i];

                        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                            operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
                            whole_register(operand->mem.base) == pointer)
                                return true;
                        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
                            whole_register(operand->reg.value) == pointer)
                                holds = false;
                }
        }
        return false;
}

static bool loads_pointer(const struct x86_decoder *x86, const ZydisDecodedInstruction *decoded,
                          const ZydisDecodedOperand *operands, struct bytes code)
{
        struct bytes rest = { code.data + decoded->length, code.size - decoded->length };

        return decoded->mnemonic == ZYDIS_MNEMONIC_MOV && decoded->operand_width >= 32 &&
               operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               operands[1].imm.value.u >= LOWEST_ADDRESS &&
               dereferences(x86, rest, whole_register(operands[0].reg.value));
}

static bool x86_spell(struct decoder *decoder, struct bytes code, uint64_t address,
                      struct spelling *ret_spelling)
{
        struct x86_decoder *x86 = (struct x86_decoder *)decoder;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        ZydisDecodedInstruction decoded;
        ZydisFormatterTokenConst *token;
        ZyanConstCharPointer text;
        ZydisTokenType type;
        char tokens[512];

        if (!ZYAN_SUCCESS(
                    ZydisDecoderDecodeFull(&x86->zydis, code.data, code.size, &decoded, operands)))
                return false;

        /* Zydis gives a long nop a register too, which assemblers do not take. */
        if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP && decoded.operand_count_visible > 1)
                decoded.operand_count_visible = 1;
        if (!ZYAN_SUCCESS(ZydisFormatterTokenizeInstruction(&x86->formatter, &decoded, operands,
                                                            decoded.operand_count_visible, tokens,
                                                            sizeof(tokens), address, &token, NULL)))
                return false;

        *ret_spelling = (struct spelling){ 0 };
        do {
                if (ZYAN_SUCCESS(ZydisFormatterTokenGetValue(token, &type, &text)))
                        add_token(x86, &decoded, type, text, ret_spelling);
        } while (ZYAN_SUCCESS(ZydisFormatterTokenNext(&token)));

        if (loads_pointer(x86, &decoded, operands, code))
                ret_spelling->operands[0].kind = OPERAND_POINTER;
        return true;
}

static void x86_restart(struct decoder *decoder)
{
        (void)decoder;
}

static void x86_destroy(struct decoder *decoder)
{
        free(decoder);
}

struct decoder *decoder_new_x86(enum isa isa)
{
        static const struct {
                ZydisFormatterProperty property;
                ZyanUPointer value;
        } style[] = {
                { ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE },
                { ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE },
                { ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED },
                { ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED },
                { ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED },
        };
        struct x86_decoder *x86 = xcalloc(1, sizeof(*x86));
        bool wide = isa == ISA_X86_64;

        x86->decoder = (struct decoder){ x86_decode, x86_spell, x86_restart, x86_destroy };
        x86->address_mask = wide ? UINT64_MAX : UINT32_MAX;
        ZydisDecoderInit(&x86->zydis,
                         wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                         wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
        ZydisFormatterInit(&x86->formatter, ZYDIS_FORMATTER_STYLE_INTEL);
        for (size_t i = 0; i < N_ELEMENTS(style); i++)
                ZydisFormatterSetProperty(&x86->formatter, style[i].property, style[i].value);

        return &x86->decoder;
}
