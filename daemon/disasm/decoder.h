/* SPDX-License-Identifier: MIT */
/* What a decoder does: one instruction at a time. Nothing in this folder logs. */
#pragma once

#include "base/bytes.h"
#include "base/macro.h"

enum isa {
        ISA_X86_64,
        ISA_X86,
        ISA_ARM64,
        ISA_ARM,
        ISA_THUMB,
};

enum flow {
        FLOW_NEXT,
        FLOW_CALL,
        FLOW_BRANCH, /* conditional */
        FLOW_JUMP,   /* or return */
        FLOW_TRAP,
        FLOW_DATA, /* no instruction */
};

struct instruction {
        uint64_t target; /* what it jumps to, calls or reads, if `has_target` */
        uint32_t offset;
        uint8_t size;
        uint8_t flow;
        uint8_t read_size; /* of the constant at `target`; 0 if that is code */
        bool has_target;
};

/* A number in an instruction's text. */
struct operand {
        enum operand_kind {
                OPERAND_ADDRESS,
                OPERAND_NUMBER,  /* which may be an address */
                OPERAND_POINTER, /* a number that the code goes on to dereference */
                OPERAND_ADDRESS_PART,
                OPERAND_NUMBER_PART,
        } kind;
        uint64_t value; /* for a part, the whole that several instructions put together */
        size_t start;
        size_t length;
};

struct spelling {
        char text[256];
        struct operand operands[4]; /* from left to right */
        size_t n_operands;
};

static inline void spelling_add_operand(struct spelling *spelling, struct operand operand)
{
        if (spelling->n_operands < N_ELEMENTS(spelling->operands))
                spelling->operands[spelling->n_operands++] = operand;
}

struct decoder {
        /* Both take the code from the instruction on, and are false if there is none. */
        bool (*decode)(struct decoder *decoder, struct bytes code, uint64_t address,
                       struct instruction *ret_instruction);
        bool (*spell)(struct decoder *decoder, struct bytes code, uint64_t address,
                      struct spelling *ret_spelling);

        /* Call it when the next instruction does not follow from the last. */
        void (*restart)(struct decoder *decoder);
        void (*destroy)(struct decoder *decoder);
};

static inline void decoder_free(struct decoder *decoder)
{
        if (decoder)
                decoder->destroy(decoder);
}

struct decoder *decoder_new_x86(enum isa isa);
struct decoder *decoder_new_arm(enum isa isa);
