/* SPDX-License-Identifier: MIT */
/* What code a process had at an address, at the time of a sample. */
#pragma once

#include "symbolize/symbolizer.h"
#include "unwind/library.h"

/* What lasts from one sample to the next. */
struct code_cache {
        bool is_arm64;           /* else x86-64 */
        struct rangemap layouts; /* by the address of an instruction's bytes: its struct layouts */

        struct libraries libraries;
        struct rangemap tables;  /* by the address of a function's unwind table: its struct cfi */
        struct rangemap methods; /* by the number of a source: its Java methods, in one block */
};

void code_cache_deinit(struct code_cache *cache);

struct space {
        struct code_cache *cache;
        const struct process *process;
        uint64_t time;
};

enum site_kind {
        SITE_NONE, /* no executable memory */
        SITE_FUNCTION,
        SITE_UNNAMED, /* other JIT memory */
        SITE_FILE,
};

struct site {
        enum site_kind kind;
        uint64_t start;    /* of `code` */
        struct bytes code; /* all of the function, stub or mapping; empty if it is not known */

        /* Of a function, which has no lines here. */
        struct frame frame;
        struct function function;

        struct library *library;
        uint64_t offset; /* of `start`, in that */
};

struct site space_find(const struct space *space, uint64_t address);

/* The unwind rules at an address of the site, or NULL. */
Dwarf_Frame *space_find_rules(const struct space *space, const struct site *site, uint64_t address);

/* Whether an x86 call may have pushed this: one ends just before it, or the code is unknown. */
bool space_may_return_to(const struct space *space, uint64_t word);

#define X86_BRANCH_BYTES 5

/* Of a `call` or a `jmp` with that opcode and a 32-bit offset; else 0. */
uint64_t site_branch_target(const struct site *site, uint64_t address, uint8_t opcode);

/* Where the direct call that ends just before `ip` goes, or 0. */
uint64_t space_call_target(const struct space *space, uint64_t ip);

/* In the site's file. */
static inline uint64_t site_offset_of(const struct site *site, uint64_t address)
{
        return site->offset + (address - site->start);
}

/* The bytes from an address on. */
static inline struct bytes site_code_at(const struct site *site, uint64_t address)
{
        struct bytes code = site->code;

        return bytes_skip(&code, address - site->start) ? code : (struct bytes){ 0 };
}

/* What a chain has for a frame. */
struct shown {
        uint64_t address;
        bool nameless;
        bool is_mute; /* no way of starting its runtime would give it a name */
        bool omitted; /* it is glue within a call or a return, and would repeat its caller */
};
