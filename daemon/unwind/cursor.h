/* SPDX-License-Identifier: MIT */
/* One frame of a sampled stack: its registers, and the copy of the stack that perf took. */
#pragma once

#include "base/bytes.h"
#include "base/macro.h"

#define WORD sizeof(uint64_t)

/* As DWARF numbers those of x86-64. */
enum reg {
        X86_RAX,
        X86_RDX,
        X86_RCX,
        X86_RBX,
        X86_RSI,
        X86_RDI,
        X86_RBP,
        X86_RSP,
        X86_R8,
        X86_R9,
        X86_R10,
        X86_R11,
        X86_R12,
        X86_R13,
        X86_R14,
        X86_R15,
        X86_RIP,
        X86_COUNT,

        /* Of arm64 only these are followed, in the places of their counterparts. */
        ARM64_PC = X86_RIP,
        ARM64_SP = X86_RSP,
        ARM64_FP = X86_RBP,
        ARM64_LR = X86_RAX,
};

#define CALLEE_SAVED                                                                               \
        (1U << X86_RBX | 1U << X86_RBP | 1U << X86_R12 | 1U << X86_R13 | 1U << X86_R14 |           \
         1U << X86_R15)

struct registers {
        uint64_t values[X86_COUNT];
        uint32_t known; /* a bit for each */
};

struct cursor {
        struct registers registers;
        bool interrupted;      /* by the sample or a signal; else X86_RIP is a return address */
        bool by_frame_pointer; /* its callee's led here */

        uint64_t stack_address;
        struct bytes stack;

        /* A word that a callee was yet to write when the copy was taken. */
        struct {
                uint64_t address, word;
        } pending;
};

/* What came of looking for a frame's caller. */
enum unwound {
        UNWOUND_CALLER,         /* the cursor is at the caller now */
        UNWOUND_WHOLE,          /* there is none */
        UNWOUND_PAST_COPY,      /* it lies beyond the copy of the stack */
        UNWOUND_UNKNOWN_CODE,   /* the frame is of JIT code that no capture has */
        UNWOUND_MISSING_FILE,   /* or of a file that is gone, or has changed */
        UNWOUND_UNKNOWN_JVM,    /* or of a JVM whose layout is not known */
        UNWOUND_VIRTUAL_THREAD, /* its callers are still on the Java heap */
        UNWOUND_LOST,           /* nothing tells for sure where it is */
        UNWOUND_COUNT,
};

/* By the number that instructions have for a general one; X86_COUNT for any other number. */
static inline enum reg x86_register(unsigned encoding)
{
        static const enum reg low[] = { X86_RAX, X86_RCX, X86_RDX, X86_RBX,
                                        X86_RSP, X86_RBP, X86_RSI, X86_RDI };

        if (encoding < N_ELEMENTS(low))
                return low[encoding];
        return encoding < X86_RIP ? (enum reg)encoding : X86_COUNT;
}

static inline bool registers_have(const struct registers *registers, enum reg reg)
{
        return registers->known >> reg & 1;
}

static inline void registers_set(struct registers *registers, enum reg reg, uint64_t value)
{
        registers->values[reg] = value;
        registers->known |= 1U << reg;
}

static inline void registers_forget(struct registers *registers, enum reg reg)
{
        registers->known &= ~(1U << reg);
}

/* 0 if it is not known. */
static inline uint64_t cursor_get(const struct cursor *cursor, enum reg reg)
{
        return registers_have(&cursor->registers, reg) ? cursor->registers.values[reg] : 0;
}

/* An address within the instruction that the frame is at. */
static inline uint64_t cursor_address(const struct cursor *cursor)
{
        return cursor_get(cursor, X86_RIP) - !cursor->interrupted;
}

static inline bool cursor_read(const struct cursor *cursor, uint64_t address, uint64_t *ret_word)
{
        struct bytes rest = cursor->stack;

        if (address != 0 && address == cursor->pending.address) {
                *ret_word = cursor->pending.word;
                return true;
        }
        return bytes_skip(&rest, address - cursor->stack_address) &&
               bytes_read(&rest, ret_word, sizeof(*ret_word));
}

/* Why a word could not be read. No stack is larger than this. */
static inline enum unwound cursor_why_unread(const struct cursor *cursor, uint64_t address)
{
        return address - cursor->stack_address < (UINT64_C(1) << 32) ? UNWOUND_PAST_COPY
                                                                     : UNWOUND_LOST;
}

/* Moves to a caller of which only these are known. `bp` may be 0 for one that is not. */
static inline void cursor_return(struct cursor *cursor, uint64_t ip, uint64_t sp, uint64_t bp)
{
        cursor->registers.known = 0;
        cursor->interrupted = cursor->by_frame_pointer = false;
        registers_set(&cursor->registers, X86_RIP, ip);
        registers_set(&cursor->registers, X86_RSP, sp);
        registers_set(&cursor->registers, X86_RBP, bp);
}
