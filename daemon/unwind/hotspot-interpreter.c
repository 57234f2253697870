/* SPDX-License-Identifier: MIT */
#include "unwind/hotspot-interpreter.h"

#include "unwind/hotspot-methods.h"

/* From rbp, as in frame_x86.hpp of JDK 11 to 25. */
#define RETURN_ADDRESS WORD
#define SENDER_SP (-1 * WORD) /* the caller's, from before the arguments were laid out */
#define LAST_SP (-2 * WORD)   /* 0 unless the frame is in a Java call */
#define METHOD (-3 * WORD)
#define BCP (-8 * WORD)

/*
 * The sender's stack pointer lies above the locals, of which a method has at most 65535. It is one
 * word lower if a method handle's linker has taken an argument off.
 */
#define SENDER_DISTANCE_MAX (0x10010 * WORD)

#define CALLS_MAX 4

static void name_frame(const struct space *space, const struct emulation *state, uint64_t r13,
                       struct shown *shown)
{
        uint64_t bp = cursor_get(&state->cursor, X86_RBP), method, bcp;
        const struct version *bytecodes = emulation_read(state, bp + METHOD, &method)
                                                  ? hotspot_find_bytecodes(space, method)
                                                  : NULL;

        if (!bytecodes)
                return;
        shown->nameless = false;
        /* The slot is brought up to date only for calls. A new or native frame's has nothing. */
        if (r13 - bytecodes->address < bytecodes->size)
                shown->address = r13;
        else if (emulation_read(state, bp + BCP, &bcp) &&
                 bcp - bytecodes->address < bytecodes->size)
                shown->address = bcp;
        else
                shown->address = bytecodes->address;
}

/* For a state whose rbp is known to be its own. */
static enum unwound leave_frame(const struct space *space, const struct emulation *state,
                                struct cursor *cursor, struct shown *shown)
{
        uint64_t bp = cursor_get(&state->cursor, X86_RBP), ip, sp, caller_bp;

        if (bp < cursor_get(&state->cursor, X86_RSP) || bp % WORD != 0)
                return UNWOUND_LOST;
        if (!emulation_read(state, bp + RETURN_ADDRESS, &ip))
                return cursor_why_unread(cursor, bp + RETURN_ADDRESS);
        if (!emulation_read(state, bp, &caller_bp) || !emulation_read(state, bp + SENDER_SP, &sp) ||
            sp - (bp + WORD) > SENDER_DISTANCE_MAX)
                return UNWOUND_LOST;
        name_frame(space, state, cursor_get(cursor, X86_R13), shown);
        return hotspot_return(space, cursor, ip, sp, caller_bp);
}

/* An older interpreted frame is in a Java call. */
static bool is_innermost(const struct emulation *state)
{
        uint64_t bp = cursor_get(&state->cursor, X86_RBP), last_sp;

        return bp + BCP >= cursor_get(&state->cursor, X86_RSP) &&
               emulation_read(state, bp + LAST_SP, &last_sp) && last_sp == 0;
}

static bool has_left_frame(const struct cursor *before, const struct cursor *after)
{
        uint64_t bp = cursor_get(before, X86_RBP);

        return cursor_get(after, X86_RBP) != bp && bp >= cursor_get(before, X86_RSP) &&
               bp < cursor_get(after, X86_RSP);
}

/* Only a Java call returns to these. Since JDK 22 last_sp is relative, and a `lea` adds rbp. */
static bool is_around_call(const struct site *site, uint64_t ip)
{
        return hotspot_uses_last_sp(site, ip) ||
               (hotspot_code_is(site, ip + 1, "\x8d\x64") && hotspot_uses_last_sp(site, ip + 5));
}

static enum unwound step_at_jump(const struct space *space, const struct site *site,
                                 const struct emulation *state, struct cursor *cursor,
                                 struct shown *shown)
{
        const struct cursor *at = &state->cursor;
        uint64_t ip = cursor_get(at, X86_RIP), sp = cursor_get(at, X86_RSP);
        enum reg target = hotspot_jump_register(site, ip);
        enum unwound step;

        if (target == X86_RBX)
                step = hotspot_throw(space, state, cursor);
        else if (target != X86_COUNT)
                step = hotspot_return(space, cursor, cursor_get(at, target), sp,
                                      cursor_get(at, X86_RBP));
        /* By a table to the next bytecode, or to a callee with its sender's stack pointer. */
        else if (hotspot_code_is(site, ip, "\x41\xff\x24") || cursor_get(at, X86_R13) == sp + WORD)
                return leave_frame(space, state, cursor, shown);
        else /* to compiled code that replaces the frame */
                step = hotspot_pop_return(space, state, 0, cursor);

        shown->omitted = step == UNWOUND_CALLER;
        return step != UNWOUND_CALLER && is_innermost(state)
                       ? leave_frame(space, state, cursor, shown)
                       : step;
}

enum unwound hotspot_step_interpreter(const struct space *space, const struct site *site,
                                      struct cursor *cursor, struct shown *shown)
{
        struct emulation actual;

        actual.cursor = *cursor;
        actual.writes.count = 0;
        shown->nameless = true;
        if (is_around_call(site, cursor_get(cursor, X86_RIP)))
                return leave_frame(space, &actual, cursor, shown);

        /* Running on finishes a frame that is half built, and shows one that is gone. */
        struct emulation state = actual;
        for (size_t i = 0; i < CALLS_MAX; i++) {
                enum stop stop =
                        emulate(space, &state, EMULATE_CONFINED | EMULATE_C_CALLS | EMULATE_ANY_SP);

                if (has_left_frame(cursor, &state.cursor))
                        return leave_frame(space, &actual, cursor, shown);
                if (stop == STOP_JUMP)
                        return step_at_jump(space, site, &state, cursor, shown);
                /* Without a frame it makes one call at most, and rbp may be a compiled frame's. */
                if ((i > 0 || stop != STOP_CALL) && is_innermost(&state))
                        return leave_frame(space, &state, cursor, shown);
                if (stop != STOP_CALL)
                        break;
        }
        return UNWOUND_LOST;
}
