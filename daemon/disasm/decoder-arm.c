/* SPDX-License-Identifier: MIT */
/* arm64, Arm and Thumb by Capstone. */
#include <capstone/capstone.h>

#include "base/alloc.h"
#include "base/macro.h"
#include "disasm/arm-parts.h"

struct arm_decoder {
        struct decoder decoder;
        enum isa isa;
        csh handle;
        cs_insn *insn;
        struct arm_parts parts;
};

static uint8_t arm64_read_size(const cs_insn *insn)
{
        /* LDR (literal): bit 26 is set for a vector register, and bits 31:30 give the size. */
        static const uint8_t sizes[2][4] = { { 4, 8, 4, 0 }, { 4, 8, 16, 0 } };

        return (insn->bytes[3] & 0x3b) == 0x18 ? sizes[insn->bytes[3] >> 2 & 1][insn->bytes[3] >> 6]
                                               : 0;
}

static enum flow arm64_flow(const cs_insn *insn)
{
        arm64_cc condition = insn->detail->arm64.cc;

        switch (insn->id) {
        case ARM64_INS_BL:
        case ARM64_INS_BLR:
                return FLOW_CALL;
        case ARM64_INS_B:
                return condition == ARM64_CC_INVALID || condition >= ARM64_CC_AL ? FLOW_JUMP
                                                                                 : FLOW_BRANCH;
        case ARM64_INS_CBZ:
        case ARM64_INS_CBNZ:
        case ARM64_INS_TBZ:
        case ARM64_INS_TBNZ:
                return FLOW_BRANCH;
        case ARM64_INS_BR:
        case ARM64_INS_RET:
                return FLOW_JUMP;
        case ARM64_INS_BRK:
        case ARM64_INS_HLT:
                return FLOW_TRAP;
        default:
                return FLOW_NEXT;
        }
}

static void arm64_describe(const cs_insn *insn, struct instruction *instruction)
{
        const cs_arm64 *detail = &insn->detail->arm64;
        const cs_arm64_op *last = &detail->operands[max_u64(detail->op_count, 1) - 1];

        instruction->flow = arm64_flow(insn);
        instruction->read_size = arm64_read_size(insn);
        instruction->target = (uint64_t)last->imm;
        instruction->has_target = detail->op_count > 0 && last->type == ARM64_OP_IMM &&
                                  instruction->flow != FLOW_TRAP &&
                                  (instruction->flow != FLOW_NEXT || instruction->read_size > 0);
}

static bool arm_writes_pc(const cs_arm *detail)
{
        for (size_t i = 0; i < detail->op_count; i++)
                if (detail->operands[i].type == ARM_OP_REG &&
                    detail->operands[i].reg == ARM_REG_PC &&
                    detail->operands[i].access & CS_AC_WRITE)
                        return true;
        return false;
}

static enum flow arm_flow(const cs_insn *insn)
{
        const cs_arm *detail = &insn->detail->arm;
        enum flow leaves =
                detail->cc == ARM_CC_AL || detail->cc == ARM_CC_INVALID ? FLOW_JUMP : FLOW_BRANCH;

        switch (insn->id) {
        case ARM_INS_BL:
        case ARM_INS_BLX:
                return FLOW_CALL;
        case ARM_INS_CBZ:
        case ARM_INS_CBNZ:
                return FLOW_BRANCH;
        case ARM_INS_B:
        case ARM_INS_BX:
        case ARM_INS_TBB:
        case ARM_INS_TBH:
                return leaves;
        case ARM_INS_BKPT:
        case ARM_INS_UDF:
        case ARM_INS_TRAP:
                return FLOW_TRAP;
        default:
                return arm_writes_pc(detail) ? leaves : FLOW_NEXT;
        }
}

static void arm_describe(const cs_insn *insn, enum isa isa, struct instruction *instruction)
{
        const cs_arm *detail = &insn->detail->arm;
        const cs_arm_op *last = &detail->operands[max_u64(detail->op_count, 1) - 1];
        uint64_t pc = (insn->address + (isa == ISA_THUMB ? 4 : 8)) & ~UINT64_C(3);

        instruction->flow = arm_flow(insn);
        if (insn->id == ARM_INS_B || insn->id == ARM_INS_BL || insn->id == ARM_INS_BLX ||
            insn->id == ARM_INS_CBZ || insn->id == ARM_INS_CBNZ) {
                instruction->has_target = last->type == ARM_OP_IMM;
                instruction->target = (uint32_t)last->imm;
        } else if ((insn->id == ARM_INS_LDR || insn->id == ARM_INS_VLDR) &&
                   last->type == ARM_OP_MEM && last->mem.base == ARM_REG_PC &&
                   last->mem.index == ARM_REG_INVALID) {
                instruction->has_target = true;
                instruction->target = (uint32_t)(pc + (uint64_t)last->mem.disp);
                instruction->read_size = insn->op_str[0] == 'd' ? 8 : 4;
        }
}

static bool arm_decode(struct decoder *decoder, struct bytes code, uint64_t address,
                       struct instruction *ret_instruction)
{
        struct arm_decoder *arm = (struct arm_decoder *)decoder;

        if (!cs_disasm_iter(arm->handle, &code.data, &code.size, &address, arm->insn))
                return false;

        *ret_instruction = (struct instruction){ .size = (uint8_t)arm->insn->size };
        if (arm->isa == ISA_ARM64)
                arm64_describe(arm->insn, ret_instruction);
        else
                arm_describe(arm->insn, arm->isa, ret_instruction);
        return true;
}

/* `number` is at its '#'. */
static void mark_number(struct spelling *spelling, const char *number, enum operand_kind kind,
                        uint64_t value)
{
        if (number)
                spelling_add_operand(spelling, (struct operand){ kind, value,
                                                                 (size_t)(number - spelling->text),
                                                                 strcspn(number, ",]") });
}

static bool arm_spell(struct decoder *decoder, struct bytes code, uint64_t address,
                      struct spelling *ret_spelling)
{
        struct arm_decoder *arm = (struct arm_decoder *)decoder;
        const cs_insn *insn = arm->insn;
        char *text = ret_spelling->text;
        struct instruction instruction;
        struct operand part;

        if (!arm_decode(decoder, code, address, &instruction))
                return false;

        *ret_spelling = (struct spelling){ 0 };
        snprintf(text, sizeof(ret_spelling->text), "%s%s%s", insn->mnemonic,
                 insn->op_str[0] ? " " : "", insn->op_str);

        bool is_adr = arm->isa == ISA_ARM64 && insn->id == ARM64_INS_ADR;
        bool is_pc_offset = arm->isa != ISA_ARM64 && instruction.read_size > 0;

        if (arm_parts_next(&arm->parts, arm->isa, code, address, &part)) {
                /* An offset of 0 is left out, but here it is a part like any other. */
                if (!strchr(text, '#') && strchr(text, ']'))
                        memcpy(strchr(text, ']'), ", #0]", sizeof(", #0]"));
                mark_number(ret_spelling, strchr(text, '#'), part.kind, part.value);
        } else if (is_adr || (instruction.has_target && !is_pc_offset)) {
                mark_number(ret_spelling, strrchr(text, '#'), OPERAND_ADDRESS, instruction.target);
        }
        return true;
}

static void arm_restart(struct decoder *decoder)
{
        struct arm_decoder *arm = (struct arm_decoder *)decoder;
        static const uint8_t thumb_nop[] = { 0x00, 0xbf };
        struct instruction ignored;

        /* Capstone remembers an IT block, which is at most four instructions long. */
        for (int i = 0; i < 4 && arm->isa == ISA_THUMB; i++)
                arm_decode(decoder, (struct bytes){ thumb_nop, sizeof(thumb_nop) }, 0, &ignored);
        arm->parts = (struct arm_parts){ 0 };
}

static void arm_destroy(struct decoder *decoder)
{
        struct arm_decoder *arm = (struct arm_decoder *)decoder;

        cs_free(arm->insn, 1);
        cs_close(&arm->handle);
        free(arm);
}

struct decoder *decoder_new_arm(enum isa isa)
{
        struct arm_decoder *arm = xcalloc(1, sizeof(*arm));

        arm->decoder = (struct decoder){ arm_decode, arm_spell, arm_restart, arm_destroy };
        arm->isa = isa;
        if (cs_open(isa == ISA_ARM64 ? CS_ARCH_ARM64 : CS_ARCH_ARM,
                    isa == ISA_THUMB ? CS_MODE_THUMB : CS_MODE_ARM, &arm->handle) == CS_ERR_OK &&
            cs_option(arm->handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK)
                arm->insn = cs_malloc(arm->handle);
        exit_unless_allocated(arm->insn != NULL);
        return &arm->decoder;
}
