/* SPDX-License-Identifier: MIT */
#include "disasm/arm-parts.h"

#include "base/macro.h"

#define ARM64_MOVZ 0xd2800000U
#define ARM64_MOVK 0xf2800000U

/* A move of 16 bits into a register. */
struct move {
        bool first; /* it clears the other bits */
        unsigned target;
        unsigned shift;
        uint64_t bits;
};

static uint32_t field(uint32_t word, unsigned lowest, unsigned width)
{
        return word >> lowest & ((1U << width) - 1);
}

/* A Thumb instruction has its first halfword in the high bits, as in the manual. */
static bool take_word(enum isa isa, struct bytes *code, uint32_t *ret_word)
{
        uint16_t first, second = 0;

        if (isa != ISA_THUMB)
                return bytes_read(code, ret_word, sizeof(*ret_word));
        if (!bytes_read(code, &first, sizeof(first)) ||
            (first >= 0xe800 && !bytes_read(code, &second, sizeof(second))))
                return false;
        *ret_word = (uint32_t)first << 16 | second;
        return true;
}

static bool parse_move(enum isa isa, uint32_t word, struct move *ret_move)
{
        if (isa == ISA_ARM64) {
                uint32_t opcode = word & 0xff800000;

                *ret_move = (struct move){ opcode == ARM64_MOVZ, field(word, 0, 5),
                                           16 * field(word, 21, 2), field(word, 5, 16) };
                return opcode == ARM64_MOVZ || opcode == ARM64_MOVK;
        }
        if (isa == ISA_ARM) {
                *ret_move = (struct move){ !field(word, 22, 1), field(word, 12, 4),
                                           16 * field(word, 22, 1),
                                           field(word, 16, 4) << 12 | field(word, 0, 12) };
                return (word & 0x0fb00000) == 0x03000000 && field(word, 28, 4) != 0xf;
        }
        *ret_move = (struct move){ !field(word, 23, 1), field(word, 8, 4), 16 * field(word, 23, 1),
                                   field(word, 16, 4) << 12 | field(word, 26, 1) << 11 |
                                           field(word, 12, 3) << 8 | field(word, 0, 8) };
        return (word & 0xfb708000) == 0xf2400000;
}

static size_t slot_of(uint64_t address)
{
        return address / 2 % (UINT64_C(2) * ARM_PARTS_REACH);
}

static void expect(struct arm_parts *parts, uint64_t address, struct operand operand)
{
        parts->expected[slot_of(address)].address = address;
        parts->expected[slot_of(address)].operand = operand;
}

/* `code` ends at the address `end`. */
static bool join_moves(struct arm_parts *parts, enum isa isa, struct move first, struct bytes code,
                       uint64_t end, struct operand *ret_operand)
{
        uint64_t value = first.bits << first.shift, addresses[ARM_PARTS_REACH];
        size_t n_parts = 0;
        struct move move;
        uint32_t word;

        for (int i = 1; i < ARM_PARTS_REACH && take_word(isa, &code, &word); i++) {
                if (!parse_move(isa, word, &move) || move.target != first.target)
                        continue;
                if (move.first)
                        break;
                value = (value & ~(UINT64_C(0xffff) << move.shift)) | move.bits << move.shift;
                addresses[n_parts++] = end - code.size - sizeof(word);
        }

        *ret_operand = (struct operand){ .kind = OPERAND_NUMBER_PART, .value = value };
        for (size_t i = 0; i < n_parts; i++)
                expect(parts, addresses[i], *ret_operand);
        return n_parts > 0;
}

/* The offset in an ADD (immediate), or in a load or store with an unsigned one. */
static bool parse_page_offset(uint32_t word, uint64_t *ret_offset)
{
        bool is_add = (word & 0xffc00000) == 0x91000000;
        bool is_quad = field(word, 26, 1) && field(word, 23, 1);
        unsigned scale = is_add ? 0 : is_quad ? 4 : field(word, 30, 2);

        *ret_offset = (uint64_t)field(word, 10, 12) << scale;
        return is_add || (word & 0x3b000000) == 0x39000000;
}

static struct operand join_page(struct arm_parts *parts, uint32_t adrp, struct bytes code,
                                uint64_t address)
{
        uint64_t pages = field(adrp, 5, 19) << 2 | field(adrp, 29, 2), offset;
        uint64_t page = (address & ~UINT64_C(0xfff)) + (((pages ^ 0x100000) - 0x100000) << 12);
        struct operand operand = { .kind = OPERAND_ADDRESS_PART, .value = page };
        uint32_t word;

        for (uint64_t i = 1; i < ARM_PARTS_REACH && take_word(ISA_ARM64, &code, &word); i++) {
                if (field(word, 5, 5) == field(adrp, 0, 5) && parse_page_offset(word, &offset)) {
                        operand.value += offset;
                        expect(parts, address + i * sizeof(word), operand);
                        break;
                }
        }
        return operand;
}

bool arm_parts_next(struct arm_parts *parts, enum isa isa, struct bytes code, uint64_t address,
                    struct operand *ret_operand)
{
        uint64_t end = address + code.size;
        struct move move;
        uint32_t word;

        if (address != 0 && parts->expected[slot_of(address)].address == address) {
                *ret_operand = parts->expected[slot_of(address)].operand;
                return true;
        }
        if (!take_word(isa, &code, &word))
                return false;
        if (isa == ISA_ARM64 && (word & 0x9f000000) == 0x90000000) {
                *ret_operand = join_page(parts, word, code, address);
                return true;
        }
        return parse_move(isa, word, &move) && move.first &&
               join_moves(parts, isa, move, code, end, ret_operand);
}
