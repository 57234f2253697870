/* SPDX-License-Identifier: MIT */
/* The text of a listing's instructions, with labels and names for the addresses in them. */
#pragma once

#include "base/buffer.h"
#include "disasm/atlas.h"
#include "disasm/listing.h"

/* For `time`: what was there at the version's last instant or, failing that, at its first. */
#define TIME_OF_VERSION TIME_NEVER

struct wording {
        const struct listing *listing;
        const struct atlas *atlas;
        uint64_t time; /* at which other functions are named */
        bool diffable;

        struct decoder *decoder;
        struct buffer text;
        struct buffer callee;
};

int wording_init(struct wording *wording, const struct listing *listing, const struct atlas *atlas,
                 uint64_t time, bool diffable);
void wording_deinit(struct wording *wording);

/* Safe text, which lasts until the next call. */
struct words {
        const char *text;
        const char *function; /* the other function that it refers to, or NULL */
};

/* Takes all of the listing's instructions, in order. */
int wording_next(struct wording *wording, const struct instruction *instruction,
                 struct words *ret_words);

/*
 * Labels and instructions alone, as --diffable prints them below its heading. Each line is safe
 * text with its newline, and lasts for the call of `take`.
 */
int wording_walk_diffable(const struct listing *listing, const struct atlas *atlas, uint64_t time,
                          void (*take)(struct bytes line, void *userdata), void *userdata);
