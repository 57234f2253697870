/* SPDX-License-Identifier: MIT */
/*
 * Where no table says what a function has done to the stack, its instructions do. This runs them on
 * a frame's registers and its copy of the stack, as far as they move words or add to them. Whatever
 * else they write becomes unknown, and both ways of each branch are tried.
 */
#pragma once

#include "unwind/space.h"

/* Of the ways that stop, the first that comes earliest here counts. */
enum stop {
        STOP_NOWHERE, /* no way could be followed; the cursor is unchanged */
        STOP_RETURN,  /* the cursor is at the caller */
        STOP_CALL, /* it is as the first call on some way would leave it, at the return address */
        STOP_JUMP, /* all ways end in jumps to unknown addresses; it is at the first of those */
        STOP_EXIT, /* or in jumps out of the function, if it is confined to that */
};

#define EMULATION_WRITES_MAX 48

/* The words that a way has written to the stack, which the copy lacks. */
struct writes {
        struct {
                uint64_t address, value;
                bool known;
        } all[EMULATION_WRITES_MAX];
        size_t count;
};

struct emulation {
        struct cursor cursor;
        struct writes writes;
};

/*
 * An emulation whose stack is at SYMBOL_SP runs on symbols: that and SYMBOL_BP with small offsets,
 * and those XOR SYMBOL_CONTENT for the words that lie there. No process has such addresses.
 */
#define SYMBOL_SP UINT64_C(0x7e57000080000000)
#define SYMBOL_BP UINT64_C(0x6b1d000080000000)
#define SYMBOL_CONTENT UINT64_C(0x80003a5c00000000)

static inline bool symbol_is_near(uint64_t symbol, uint64_t base)
{
        return symbol >> 32 == base >> 32;
}

enum {
        EMULATE_PAST_CALLS = 1 << 0, /* each is taken to return, and to leave the stack as it was */
        EMULATE_C_CALLS = 1 << 1,    /* calls and returns keep the registers that those of C do */
        EMULATE_CONFINED = 1 << 2,
        EMULATE_ANY_SP = 1 << 3, /* a way may stop at a call or a jump with rsp unknown */
};

enum stop emulate(const struct space *space, struct emulation *emulation, unsigned flags);

/* Goes some way within its function, past calls, up to the instruction that holds `address`. */
bool emulate_to(const struct space *space, struct emulation *emulation, uint64_t address);

/* As cursor_read(), but it sees the writes. */
bool emulation_read(const struct emulation *emulation, uint64_t address, uint64_t *ret_word);

enum prologue {
        PROLOGUE_UNKNOWN,
        PROLOGUE_FRAME_POINTER, /* rbp points to the caller's, which lies below the return address
                                 */
        PROLOGUE_NOT_YET, /* the function has come straight here, and has not touched the stack */
};

/* What the function's first instructions have done by the time that it is at `address`. */
enum prologue emulate_prologue(const struct site *function, uint64_t address);
