/* SPDX-License-Identifier: MIT */
/*
 * No Arm instruction holds a whole address. It is put together by movz and movk, by movw and movt,
 * or by adrp and an add, load or store.
 */
#pragma once

#include "disasm/decoder.h"

/* How far apart the first and the last part may be, in instructions. */
#define ARM_PARTS_REACH 8

/* The parts that are still to come. Zeroed, there are none. */
struct arm_parts {
        struct {
                uint64_t address;
                struct operand operand;
        } expected[2 * ARM_PARTS_REACH];
};

/* Takes each instruction in turn. If its immediate is a part, gives the kind and whole value. */
bool arm_parts_next(struct arm_parts *parts, enum isa isa, struct bytes code, uint64_t address,
                    struct operand *ret_operand);
