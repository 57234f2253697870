/* SPDX-License-Identifier: MIT */
#include "unwind/bare.h"

#include "unwind/layout.h"
#include "unwind/roles.h"

/* What one kind of evidence says of the caller. */
struct clue {
        enum unwound step;
        uint64_t ip, sp, bp;
};

#define NO_CLUE ((struct clue){ .step = UNWOUND_LOST })

static bool holds(struct clue clue)
{
        return clue.step == UNWOUND_CALLER;
}

static bool is_return_address(const struct space *space, uint64_t word)
{
        if (space_may_return_to(space, word))
                return true;

        struct site site = space_find(space, word - 1);
        if (site.kind == SITE_FILE)
                return cfi_is_signal_frame(space_find_rules(space, &site, word - 1));
        return site.kind == SITE_FUNCTION && role_of(&site, word - 1) == ROLE_OUTERMOST;
}

/* A runtime may make up a frame that returns to the start of a function. */
static bool starts_function(const struct space *space, uint64_t word)
{
        struct site site = space_find(space, word);

        return site.kind == SITE_FUNCTION && site.start == word;
}

/* `bp` is the caller's. A call must have pushed what lies at `slot`, unless it is `sure`. */
static struct clue read_clue(const struct space *space, const struct emulation *state,
                             uint64_t slot, uint64_t bp, bool sure)
{
        struct clue clue = { UNWOUND_CALLER, .sp = slot + WORD, .bp = bp };

        if (slot < cursor_get(&state->cursor, X86_RSP))
                return NO_CLUE;
        if (!emulation_read(state, slot, &clue.ip))
                clue.step = cursor_why_unread(&state->cursor, slot);
        else if (!is_return_address(space, clue.ip) && !(sure && starts_function(space, clue.ip)))
                clue.step = UNWOUND_LOST;
        return clue;
}

static struct clue by_layout(const struct space *space, const struct emulation *state,
                             const struct layout *layout)
{
        uint64_t slot = layout_resolve(layout->return_slot, state);

        return slot ? read_clue(space, state, slot, layout_resolve(layout->bp, state),
                                layout_is_by_frame_pointer(layout))
                    : NO_CLUE;
}

static struct clue by_frame_pointer(const struct space *space, const struct emulation *state)
{
        uint64_t bp = cursor_get(&state->cursor, X86_RBP), caller_bp = 0;

        if (bp < cursor_get(&state->cursor, X86_RSP) || bp % WORD != 0)
                return NO_CLUE;
        (void)emulation_read(state, bp, &caller_bp);
        return read_clue(space, state, bp + WORD, caller_bp, true);
}

/* A frame that it skipped would have left its return address. */
static struct clue by_nearest_frame_pointer(const struct space *space,
                                            const struct emulation *state)
{
        const struct cursor *cursor = &state->cursor;
        struct clue clue = by_frame_pointer(space, state);
        uint64_t end =
                min_u64(cursor_get(cursor, X86_RBP), cursor->stack_address + cursor->stack.size);

        for (uint64_t at = cursor_get(cursor, X86_RSP), word; clue.step != UNWOUND_LOST && at < end;
             at += WORD)
                if (emulation_read(state, at, &word) && is_return_address(space, word))
                        return NO_CLUE;
        return clue;
}

static struct clue by_top_of_stack(const struct space *space, const struct emulation *state)
{
        return read_clue(space, state, cursor_get(&state->cursor, X86_RSP),
                         cursor_get(&state->cursor, X86_RBP), false);
}

/* Whatever code it is, it has done nothing yet if the call on top of the stack leads right here. */
static struct clue by_call_to_here(const struct space *space, const struct emulation *state)
{
        struct clue clue = by_top_of_stack(space, state);

        return holds(clue) && space_call_target(space, clue.ip) ==
                                       cursor_get(&state->cursor, X86_RIP)
                       ? clue
                       : NO_CLUE;
}

/*
 * Each clue can mislead. The way to the return may lead past a call that never comes back, and the
 * way from the entry past one that pops its arguments. Code for on-stack replacement is entered
 * with a frame that only its return knows of, and that rbp passes through.
 */
static struct clue weigh(const struct space *space, const struct site *site,
                         const struct emulation *state, const struct layouts *layouts,
                         struct clue nearest)
{
        struct clue exit = by_layout(space, state, &layouts->by_exit);
        struct clue entry = layouts->has_frame_pointer && cursor_get(&state->cursor, X86_RBP) != 0
                                    ? by_frame_pointer(space, state)
                                    : by_layout(space, state, &layouts->by_entry);

        /* rbp is still the caller's: a helper has yet to build the frame that the exit leaves. */
        if (holds(entry) && entry.sp < exit.sp && layout_is_by_frame_pointer(&layouts->by_exit) &&
            emulate_prologue(site, cursor_address(&state->cursor)) == PROLOGUE_NOT_YET)
                return entry;
        if (holds(exit) && (holds(nearest) || !holds(entry) || entry.sp <= exit.sp))
                return exit;
        if (holds(exit))
                return NO_CLUE;
        if (holds(nearest))
                return nearest;
        if (exit.step == UNWOUND_PAST_COPY)
                return exit;
        if (entry.step != UNWOUND_LOST)
                return entry;
        /* The way from the entry may be too long, or lead through a table of jumps. */
        if (site->kind == SITE_FUNCTION && !layouts->is_reached &&
            emulate_prologue(site, cursor_address(&state->cursor)) == PROLOGUE_FRAME_POINTER)
                return by_frame_pointer(space, state);
        return nearest;
}

/* `state` is the frame's own, or one that it will come to before any call returns. */
static enum unwound step_from(const struct space *space, const struct site *site,
                              const struct emulation *state, enum stop stop, struct cursor *cursor)
{
        const struct layouts *layouts = layouts_find(space, site, &state->cursor);
        uint64_t bp = cursor_get(&state->cursor, X86_RBP);
        struct clue clue = NO_CLUE;

        if (site->code.size == 0 && cursor->interrupted)
                clue = by_call_to_here(space, state);
        /* The jump is a tail call if the epilogue has been seen to run. */
        if (stop == STOP_JUMP && !layouts->is_reached && bp != cursor_get(cursor, X86_RBP))
                clue = by_top_of_stack(space, state);
        if (!holds(clue))
                clue = weigh(space, site, state, layouts,
                             layouts->is_bp_scratch ? NO_CLUE
                                                    : by_nearest_frame_pointer(space, state));
        if (!holds(clue) && stop == STOP_JUMP && !layouts->has_frame_pointer) {
                struct clue top = by_top_of_stack(space, state);

                clue = holds(top) ? top : clue;
        }
        if (!holds(clue))
                return clue.step;

        cursor_return(cursor, clue.ip, clue.sp, clue.bp);
        cursor->by_frame_pointer = clue.sp == bp + 2 * WORD;
        cursor->interrupted = !is_return_address(space, clue.ip);
        return UNWOUND_CALLER;
}

/* A helper may have built its caller's frame, as V8's for Sparkplug does. */
static void keep_frame_link(const struct emulation *state, struct cursor *cursor)
{
        uint64_t bp = cursor_get(cursor, X86_RBP), word;

        if (bp && emulation_read(state, bp, &word)) {
                cursor->pending.address = bp;
                cursor->pending.word = word;
        }
}

static enum stop run_ahead(const struct space *space, struct cursor *cursor,
                           struct emulation *ret_state)
{
        ret_state->cursor = *cursor;
        ret_state->writes.count = 0;

        /* It may be in its prologue or its epilogue. At a call it is in neither. */
        enum stop stop =
                cursor->interrupted ? emulate(space, ret_state, EMULATE_C_CALLS) : STOP_NOWHERE;
        if (stop == STOP_RETURN) {
                *cursor = ret_state->cursor;
                keep_frame_link(ret_state, cursor);
        }
        return stop;
}

/*
 * There is no frame yet, so rbp is the caller's. JavaScriptCore has such an entry for counting the
 * arguments, which keeps the return address in a register while it adds those that are missing.
 */
static enum unwound step_before_start(const struct space *space, uint64_t sp_at_start,
                                      struct cursor *cursor)
{
        struct emulation state = { .cursor = *cursor };
        struct clue clue = sp_at_start == SYMBOL_SP ? by_top_of_stack(space, &state) : NO_CLUE;

        if (holds(clue))
                cursor_return(cursor, clue.ip, clue.sp, clue.bp);
        return clue.step;
}

enum unwound bare_step(const struct space *space, const struct site *site, struct cursor *cursor)
{
        struct emulation state;
        struct site current = *site;

        if (site->kind == SITE_FUNCTION) {
                uint64_t sp_at_start = layouts_find(space, site, cursor)->sp_at_start;

                if (sp_at_start != 0)
                        return step_before_start(space, sp_at_start, cursor);
        }

        enum stop stop = run_ahead(space, cursor, &state);
        if (stop == STOP_RETURN)
                return UNWOUND_CALLER;
        if (stop != STOP_NOWHERE)
                current = space_find(space, cursor_address(&state.cursor));

        enum unwound step = step_from(space, &current, &state, stop, cursor);
        if (step == UNWOUND_CALLER && stop != STOP_NOWHERE)
                keep_frame_link(&state, cursor);
        if (step == UNWOUND_LOST && site->code.size == 0)
                return site->kind == SITE_FILE ? UNWOUND_MISSING_FILE : UNWOUND_UNKNOWN_CODE;
        if (step == UNWOUND_LOST && site->kind == SITE_FILE &&
            library_is_entry(site->library, site_offset_of(site, cursor_address(cursor))))
                return UNWOUND_WHOLE;
        return step;
}

enum unwound bare_step_by_rules(const struct space *space, const struct site *site,
                                Dwarf_Frame *rules, struct cursor *cursor)
{
        struct emulation state;

        if (run_ahead(space, cursor, &state) == STOP_RETURN)
                return UNWOUND_CALLER;

        struct cursor caller = *cursor;
        enum unwound step = cfi_step(rules, &caller);
        if (step == UNWOUND_LOST || (step == UNWOUND_CALLER && !caller.interrupted &&
                                     !is_return_address(space, cursor_get(&caller, X86_RIP))))
                return bare_step(space, site, cursor);
        *cursor = caller;
        return step;
}
