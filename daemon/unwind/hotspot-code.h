/* SPDX-License-Identifier: MIT */
/* What HotSpot's kinds of code have in common: their descriptions, and how they return. */
#pragma once

#include "adapters/jvm/frame.h"
#include "unwind/emulate.h"

#define FRAME_ALIGNMENT 16 /* of compiled frames */

/* All zeros for another runtime's code. */
struct hotspot_frame hotspot_describe(const struct function *function);

static inline bool hotspot_owns(const struct site *site)
{
        return hotspot_describe(&site->function).kind != 0;
}

bool hotspot_is_named(const struct site *site, const char *name);

/* Whether the bytes from an address on are these. */
bool hotspot_code_is(const struct site *site, uint64_t address, const char *bytes);

bool hotspot_is_deopt_handler(const struct site *site, uint64_t address);

/*
 * Whether the interpreter's instruction loads or stores its frame's last_sp. That is what it does
 * last before a Java call, and first after one.
 */
bool hotspot_uses_last_sp(const struct site *site, uint64_t address);

/* The register of a `jmp` to a register's value; else X86_COUNT. */
enum reg hotspot_jump_register(const struct site *site, uint64_t address);

/* Moves to a caller, if generated code can return to that address with that stack pointer. */
enum unwound hotspot_return(const struct space *space, struct cursor *cursor, uint64_t ip,
                            uint64_t sp, uint64_t bp);

/* For a state with its return address on top. The caller's own stack pointer may be higher. */
enum unwound hotspot_pop_return(const struct space *space, const struct emulation *state,
                                uint64_t caller_sp, struct cursor *cursor);

/* For a state that jumps to its caller's exception handler. */
enum unwound hotspot_throw(const struct space *space, const struct emulation *state,
                           struct cursor *cursor);
