/* SPDX-License-Identifier: MIT */
/* The text of a listing's instructions, with labels and names for the addresses in them. */
#pragma once

#include "base/buffer.h"
#include "disasm/builtins.h"
#include "symbolize/symbols.h"

/* For `time`: what was there at the version's last instant or, if nothing was, at its first. */
#define TIME_OF_VERSION TIME_NEVER

struct formatter {
        const struct listing *listing;
        const struct symbols *symbols;
        uint64_t time; /* at which other functions are named */
        bool diffable;

        struct builtins_copy builtins;
        struct decoder *decoder;
        struct buffer text;
        struct buffer callee;
};

struct formatter formatter_make(const struct listing *listing, const struct symbols *symbols,
                                uint64_t time, bool diffable);
void formatter_deinit(struct formatter *formatter);

/* Safe text, which lasts until the next call. */
struct formatted {
        const char *text;
        const char *function; /* the other function that it refers to, or NULL */
};

/* Takes all of the listing's instructions, in order. */
struct formatted formatter_next(struct formatter *formatter, const struct instruction *instruction);

/*
 * Labels and instructions alone, as --diffable prints them below its heading. Each line is safe
 * text with its newline, and lasts for the call of `take`.
 */
void formatter_walk_diffable(const struct listing *listing, const struct symbols *symbols,
                             uint64_t time, void (*take)(struct bytes line, void *userdata),
                             void *userdata);
