/* SPDX-License-Identifier: MIT */
#include "unwind/hotspot.h"

#include "unwind/hotspot-interpreter.h"

#define MOVABS_BYTES 10
#define CALLS_MAX 4

/* An adapter makes room for at most 255 arguments. */
#define ADAPTER_BYTES_MAX (260 * WORD)

/* The code of these is written after it was reported, and it never moves the stack pointer. */
static const char *const leaves[] = { "InlineCacheBuffer", "native signature handlers" };

static uint64_t sp_of(const struct emulation *state)
{
        return cursor_get(&state->cursor, X86_RSP);
}

/* Its last two words are the caller's rbp and the return address. */
static enum unwound leave_frame(const struct space *space, const struct emulation *state,
                                uint64_t end, struct cursor *cursor)
{
        uint64_t ip, bp;

        if (!emulation_read(state, end - WORD, &ip) || !emulation_read(state, end - 2 * WORD, &bp))
                return cursor_why_unread(cursor, end - WORD);
        return hotspot_return(space, cursor, ip, end, bp);
}

static enum unwound take_return(const struct space *space, const struct emulation *state,
                                struct cursor *cursor)
{
        const struct cursor *caller = &state->cursor;
        enum unwound step = hotspot_return(space, cursor, cursor_get(caller, X86_RIP),
                                           cursor_get(caller, X86_RSP), 0);

        /* With the registers that a stub keeps for the interpreter. */
        if (step == UNWOUND_CALLER)
                *cursor = *caller;
        return step;
}

/*
 * HotSpot itself may walk the stack from a method, or from a stub that has a frame. Around a call
 * to C or to another stub, the caller may have pushed something.
 */
static bool is_at_walkable_call(const struct space *space, const struct site *site,
                                const struct cursor *cursor)
{
        uint64_t target =
                site_branch_target(site, cursor_get(cursor, X86_RIP) - X86_BRANCH_BYTES, 0xe8);

        if (cursor->interrupted || target == 0)
                return false;

        struct site callee = space_find(space, target);
        struct hotspot_frame frame = hotspot_describe(&callee.function);
        return frame.kind == HOTSPOT_COMPILED || frame.frame_bytes > 0;
}

/* `mov rbx, METHOD; jmp ADAPTER` at a method's end, which it calls for an interpreted callee. */
static bool is_call_stub(const struct site *site, uint64_t start)
{
        uint64_t jump = start + MOVABS_BYTES, target = site_branch_target(site, jump, 0xe9);

        return hotspot_code_is(site, start, "\x48\xbb") && target != 0 &&
               (target == jump || target - site->start >= site->code.size);
}

/* A method's jump to a stub comes after its epilogue, but for those in its handlers. */
static enum unwound step_at_exit(const struct space *space, const struct site *site,
                                 const struct emulation *state, uint64_t frame_bytes,
                                 struct cursor *cursor)
{
        uint64_t ip = cursor_get(&state->cursor, X86_RIP);
        struct site target = space_find(space, site_branch_target(site, ip, 0xe9));

        if (hotspot_is_named(&target, "ExceptionBlob"))
                return leave_frame(space, state, sp_of(state) + frame_bytes, cursor);
        if (hotspot_is_named(&target, "DeoptimizationBlob"))
                return UNWOUND_LOST;
        return hotspot_pop_return(space, state, 0, cursor);
}

static enum unwound step_method(const struct space *space, const struct site *site,
                                const struct hotspot_frame *frame, struct emulation *state,
                                struct cursor *cursor, struct shown *shown)
{
        uint64_t ip = cursor_get(cursor, X86_RIP), sp = cursor_get(cursor, X86_RSP);

        if (hotspot_is_deopt_handler(site, ip)) {
                uint64_t slot = sp + (uint64_t)(int64_t)frame->original_pc_offset, original;

                if (!cursor_read(cursor, slot, &original))
                        return cursor_why_unread(cursor, slot);
                if (original - 1 - site->start >= site->code.size)
                        return UNWOUND_LOST;
                shown->address = original - 1;
                return leave_frame(space, state, sp + frame->frame_bytes, cursor);
        }
        if (cursor->interrupted) {
                shown->omitted = is_call_stub(site, ip) || is_call_stub(site, ip - MOVABS_BYTES);
                /* A jump may have been written over the verified entry. */
                if (shown->omitted || ip - site->start <= frame->verified_entry_offset)
                        return hotspot_pop_return(space, state, 0, cursor);
        }

        /* It runs on to where the frame has its full size, or is gone. Pushes only lower sp. */
        if (cursor->interrupted)
                sp = 0;
        for (size_t i = 0; i < CALLS_MAX && !is_at_walkable_call(space, site, &state->cursor);
             i++) {
                enum stop stop = emulate(space, state, EMULATE_CONFINED | EMULATE_C_CALLS);
                if (stop == STOP_RETURN)
                        return take_return(space, state, cursor);
                if (stop == STOP_EXIT)
                        return step_at_exit(space, site, state, frame->frame_bytes, cursor);
                sp = max_u64(sp, sp_of(state));
                if (stop != STOP_CALL)
                        break;
        }
        return leave_frame(space, state, sp + frame->frame_bytes, cursor);
}

/* C1's stub for exceptions puts the handler in place of its return address. */
static enum unwound enter_handler(const struct space *space, const struct emulation *state,
                                  struct cursor *cursor)
{
        uint64_t handler = cursor_get(&state->cursor, X86_RCX);
        struct site site = space_find(space, handler);

        if (hotspot_describe(&site.function).kind != HOTSPOT_COMPILED)
                return UNWOUND_LOST;
        cursor_return(cursor, handler, sp_of(state), cursor_get(&state->cursor, X86_RBP));
        cursor->interrupted = true;
        return UNWOUND_CALLER;
}

/* Its jump goes to the callee that it has found, or to its caller's exception handler. */
static enum unwound step_at_jump(const struct space *space, const struct emulation *state,
                                 struct cursor *cursor)
{
        uint64_t ip = cursor_get(&state->cursor, X86_RIP), sp = cursor_get(&state->cursor, X86_RSP);
        uint64_t sender_sp = cursor_get(&state->cursor, X86_R13);
        struct site site = space_find(space, ip);
        enum reg target = hotspot_jump_register(&site, ip);

        if (target == X86_RBX || hotspot_is_named(&site, "ExceptionBlob") ||
            (target != X86_COUNT && hotspot_code_is(&site, ip - 1, "\x5a" /* pop rdx */)))
                return hotspot_throw(space, state, cursor);
        if (target == X86_RCX && hotspot_code_is(&site, ip - 1, "\x59" /* pop rcx */))
                return enter_handler(space, state, cursor);
        /* The adapter from compiled code has moved the return address below the arguments. */
        if (target == X86_RCX && sender_sp - sp <= ADAPTER_BYTES_MAX)
                return hotspot_pop_return(space, state, sender_sp, cursor);
        return hotspot_pop_return(space, state, 0, cursor);
}

static enum unwound step_stub(const struct space *space, const struct site *site,
                              uint64_t frame_bytes, struct emulation *state, struct cursor *cursor)
{
        enum stop stop = STOP_CALL;

        for (size_t i = 0; i < N_ELEMENTS(leaves); i++)
                if (hotspot_is_named(site, leaves[i]))
                        return hotspot_pop_return(space, state, 0, cursor);

        if (frame_bytes == 0)
                stop = emulate(space, state, EMULATE_PAST_CALLS | EMULATE_C_CALLS);
        else if (cursor->interrupted)
                stop = emulate(space, state, EMULATE_CONFINED);

        if (stop == STOP_RETURN)
                return take_return(space, state, cursor);
        if (stop == STOP_CALL)
                return leave_frame(space, state, sp_of(state) + frame_bytes, cursor);
        if (stop != STOP_NOWHERE)
                return step_at_jump(space, state, cursor);

        /* Its end is too far off, or lies past the copy. */
        uint64_t bp = cursor_get(cursor, X86_RBP), sp = cursor_get(cursor, X86_RSP);
        if (bp < sp || emulate_prologue(site, cursor_address(cursor)) != PROLOGUE_FRAME_POINTER)
                return UNWOUND_LOST;
        return leave_frame(space, state, bp + 2 * WORD, cursor);
}

/* These replace their caller by interpreted frames, which are junk until they are filled in. */
static enum unwound step_deoptimizer(const struct space *space, uint64_t frame_bytes,
                                     const struct emulation *state, struct cursor *cursor)
{
        enum unwound step = cursor->interrupted
                                    ? UNWOUND_LOST
                                    : leave_frame(space, state, sp_of(state) + frame_bytes, cursor);
        struct site caller = space_find(space, cursor_address(cursor));

        return hotspot_describe(&caller.function).kind == HOTSPOT_INTERPRETER ? UNWOUND_LOST : step;
}

enum unwound hotspot_step(const struct space *space, const struct site *site, struct cursor *cursor,
                          struct shown *shown)
{
        struct hotspot_frame frame = hotspot_describe(&site->function);
        struct emulation state;

        state.cursor = *cursor;
        state.writes.count = 0;
        /* Method handle intrinsics are methods without a frame. */
        if (frame.frame_bytes < 2 * WORD)
                frame.frame_bytes = 0;

        if (frame.kind == HOTSPOT_INTERPRETER)
                return hotspot_step_interpreter(space, site, cursor, shown);
        if (frame.kind != HOTSPOT_COMPILED && frame.kind != HOTSPOT_STUB)
                return UNWOUND_UNKNOWN_JVM;
        if (frame.kind == HOTSPOT_COMPILED && frame.frame_bytes > 0)
                return step_method(space, site, &frame, &state, cursor, shown);
        if (hotspot_is_named(site, "DeoptimizationBlob") ||
            hotspot_is_named(site, "UncommonTrapBlob"))
                return step_deoptimizer(space, frame.frame_bytes, &state, cursor);
        return step_stub(space, site, frame.frame_bytes, &state, cursor);
}
