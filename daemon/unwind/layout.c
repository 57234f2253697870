/* SPDX-License-Identifier: MIT */
#include "unwind/layout.h"

#include "base/alloc.h"

static void begin_at(struct emulation *state, uint64_t ip)
{
        state->cursor = (struct cursor){ .stack_address = SYMBOL_SP };
        state->writes.count = 0;
        cursor_return(&state->cursor, ip, SYMBOL_SP, SYMBOL_BP);
}

static struct layout find_by_exit(const struct space *space, uint64_t ip)
{
        struct emulation state;

        begin_at(&state, ip);
        if (emulate(space, &state, EMULATE_PAST_CALLS) != STOP_RETURN)
                return (struct layout){ 0 };
        return (struct layout){ cursor_get(&state.cursor, X86_RIP) ^ SYMBOL_CONTENT,
                                cursor_get(&state.cursor, X86_RBP) };
}

/* Where in the live part of the stack a way has put this, or 0. The first place counts. */
static uint64_t find_written(const struct emulation *state, uint64_t value)
{
        uint64_t sp = cursor_get(&state->cursor, X86_RSP);

        for (size_t i = 0; i < state->writes.count; i++)
                if (state->writes.all[i].known && state->writes.all[i].value == value &&
                    symbol_is_near(state->writes.all[i].address, SYMBOL_SP) &&
                    state->writes.all[i].address >= sp)
                        return state->writes.all[i].address;
        return 0;
}

static void find_by_entry(const struct space *space, const struct site *site, uint64_t address,
                          struct layouts *layouts)
{
        struct emulation state;

        begin_at(&state, site->start);
        if (!emulate_to(space, &state, address))
                return;

        uint64_t sp = cursor_get(&state.cursor, X86_RSP), bp = cursor_get(&state.cursor, X86_RBP);
        uint64_t slot = find_written(&state, SYMBOL_SP ^ SYMBOL_CONTENT) ?: SYMBOL_SP;
        uint64_t saved = find_written(&state, SYMBOL_BP), word;

        layouts->is_reached = true;
        layouts->has_frame_pointer = saved != 0 && bp == saved && saved + WORD == slot;
        layouts->is_bp_scratch = bp != SYMBOL_BP && (saved == 0 || bp != saved);
        /* It may have been popped, to be pushed again later. */
        if (!emulation_read(&state, slot, &word) || word != (SYMBOL_SP ^ SYMBOL_CONTENT))
                return;
        if (symbol_is_near(sp, SYMBOL_SP) && sp <= slot)
                layouts->by_entry = (struct layout){
                        SYMBOL_SP + slot - sp,
                        bp == SYMBOL_BP ? bp
                        : saved         ? (SYMBOL_SP + saved - sp) ^ SYMBOL_CONTENT
                                        : 0,
                };
}

/* Not for a way that leaves a frame first, as a tail call does. */
static uint64_t find_sp_at_start(const struct space *space, const struct site *site, uint64_t ip)
{
        struct emulation state;

        begin_at(&state, ip);
        if (!emulate_to(space, &state, site->start) ||
            cursor_get(&state.cursor, X86_RBP) != SYMBOL_BP)
                return 0;

        uint64_t sp = cursor_get(&state.cursor, X86_RSP);
        return symbol_is_near(sp, SYMBOL_SP) && sp <= SYMBOL_SP ? sp : 0;
}

const struct layouts *layouts_find(const struct space *space, const struct site *site,
                                   const struct cursor *cursor)
{
        static const struct layouts none;
        uint64_t ip = cursor_get(cursor, X86_RIP);
        struct bytes code = site_code_at(site, cursor_address(cursor));
        /* The end of one call may be the start of the next instruction, or function. */
        uint64_t key = (uintptr_t)code.data * 2 + cursor->interrupted;

        if (code.size == 0)
                return &none;

        const struct range *known = rangemap_at(&space->cache->layouts, key);
        if (known)
                return (const struct layouts *)(uintptr_t)known->value;

        struct layouts *layouts = xcalloc(1, sizeof(*layouts));
        /* A call that never returns may be the last thing in a function. */
        if (cursor->interrupted || code.size > 1)
                layouts->by_exit = find_by_exit(space, ip);
        if (site->kind == SITE_FUNCTION)
                find_by_entry(space, site, cursor_address(cursor), layouts);
        if (site->kind == SITE_FUNCTION && !layouts->is_reached)
                layouts->sp_at_start = find_sp_at_start(space, site, ip);
        xrangemap_insert(&space->cache->layouts,
                         &(struct range){ key, key + 1, .value = (uintptr_t)layouts });
        return layouts;
}

static uint64_t resolve_address(uint64_t symbol, const struct cursor *cursor)
{
        uint64_t bp = cursor_get(cursor, X86_RBP);

        if (symbol_is_near(symbol, SYMBOL_SP))
                return cursor_get(cursor, X86_RSP) + (symbol - SYMBOL_SP);
        return bp && symbol_is_near(symbol, SYMBOL_BP) ? bp + (symbol - SYMBOL_BP) : 0;
}

uint64_t layout_resolve(uint64_t symbol, const struct emulation *state)
{
        uint64_t slot = resolve_address(symbol ^ SYMBOL_CONTENT, &state->cursor), word;

        if (!slot)
                return resolve_address(symbol, &state->cursor);
        return emulation_read(state, slot, &word) ? word : 0;
}
