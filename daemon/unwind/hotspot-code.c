/* SPDX-License-Identifier: MIT */
#include "unwind/hotspot-code.h"

struct hotspot_frame hotspot_describe(const struct function *function)
{
        struct hotspot_frame frame;

        bytes_read_padded(function->frame, &frame, sizeof(frame));
        return frame;
}

bool hotspot_is_named(const struct site *site, const char *name)
{
        return bytes_equal(site->function.name, bytes_of_string(name));
}

bool hotspot_code_is(const struct site *site, uint64_t address, const char *bytes)
{
        struct bytes code = site_code_at(site, address);

        return code.size >= strlen(bytes) && memcmp(code.data, bytes, strlen(bytes)) == 0;
}

bool hotspot_is_deopt_handler(const struct site *site, uint64_t address)
{
        struct hotspot_frame frame = hotspot_describe(&site->function);
        uint64_t offset = address - site->start;

        return offset != 0 && (offset == frame.deopt_offset || offset == frame.deopt_mh_offset);
}

bool hotspot_uses_last_sp(const struct site *site, uint64_t address)
{
        struct bytes code = site_code_at(site, address);

        /* A 64-bit `mov` with [rbp - 16] as an operand. */
        return code.size >= 4 && (code.data[0] & 0xfb) == 0x48 &&
               (code.data[1] == 0x8b || code.data[1] == 0x89 || code.data[1] == 0xc7) &&
               (code.data[2] & 0xc7) == 0x45 && code.data[3] == 0xf0;
}

enum reg hotspot_jump_register(const struct site *site, uint64_t address)
{
        bool is_high = hotspot_code_is(site, address, "\x41");
        struct bytes code = site_code_at(site, address + is_high);

        if (code.size < 2 || code.data[0] != 0xff || (code.data[1] & 0xf8) != 0xe0)
                return X86_COUNT;
        return x86_register((is_high ? 8 : 0) + (code.data[1] & 7U));
}

/* An instruction's bytes, past the prefix that selects one of r8 to r15. */
static struct bytes opcode_at(const struct site *site, uint64_t address)
{
        return site_code_at(site, address + hotspot_code_is(site, address, "\x41"));
}

/* A method passes a number on the stack to the stubs that round it, and then pops the result. */
static bool is_pop(const struct site *site, uint64_t address)
{
        struct bytes code = opcode_at(site, address);

        return code.size > 0 && (code.data[0] & 0xf8) == 0x58;
}

/* `test [REG], eax`, at which a signal stops the thread for a safepoint. */
static bool is_poll(const struct site *site, uint64_t address)
{
        struct bytes code = opcode_at(site, address);

        return code.size >= 2 && code.data[0] == 0x85 && (code.data[1] & 0xb8) == 0;
}

static bool may_return_to(const struct space *space, uint64_t ip, uint64_t sp)
{
        struct site site = space_find(space, ip - 1);

        switch (hotspot_describe(&site.function).kind) {
        case HOTSPOT_COMPILED:
                if (sp % FRAME_ALIGNMENT != 0 && !is_pop(&site, ip))
                        return false;
                if (hotspot_is_deopt_handler(&site, ip) || is_poll(&site, ip))
                        return true;
                break;
        case HOTSPOT_INTERPRETER:
                /* For a Java call it pushes an address, and jumps. */
                if (hotspot_uses_last_sp(&site, ip))
                        return true;
                break;
        default:
                break;
        }
        return space_may_return_to(space, ip);
}

/* It brings the next frames of a resumed virtual thread back. JDK 21 and 25 name it so. */
static bool is_return_barrier(const struct space *space, uint64_t ip)
{
        struct site site = space_find(space, ip);

        return ip == site.start && (hotspot_is_named(&site, "Cont thaw return barrier") ||
                                    hotspot_is_named(&site, "cont_returnBarrier"));
}

enum unwound hotspot_return(const struct space *space, struct cursor *cursor, uint64_t ip,
                            uint64_t sp, uint64_t bp)
{
        if (!may_return_to(space, ip, sp))
                return is_return_barrier(space, ip) ? UNWOUND_VIRTUAL_THREAD : UNWOUND_LOST;
        cursor_return(cursor, ip, sp, bp);
        return UNWOUND_CALLER;
}

enum unwound hotspot_pop_return(const struct space *space, const struct emulation *state,
                                uint64_t caller_sp, struct cursor *cursor)
{
        uint64_t sp = cursor_get(&state->cursor, X86_RSP), ip;

        if (!emulation_read(state, sp, &ip))
                return UNWOUND_LOST;
        return hotspot_return(space, cursor, ip, max_u64(caller_sp, sp + WORD),
                              cursor_get(&state->cursor, X86_RBP));
}

enum unwound hotspot_throw(const struct space *space, const struct emulation *state,
                           struct cursor *cursor)
{
        /* A handler gets the return address in rdx, which has just been popped. */
        uint64_t sp = cursor_get(&state->cursor, X86_RSP), ip = cursor_get(&state->cursor, X86_RDX);

        if (ip == 0 && !emulation_read(state, sp - WORD, &ip))
                ip = cursor_get(cursor, X86_RDX);
        return hotspot_return(space, cursor, ip, sp, cursor_get(&state->cursor, X86_RBP));
}
