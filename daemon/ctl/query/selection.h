/* SPDX-License-Identifier: MIT */
/* What a NAME argument means. Failures are logged. */
#pragma once

#include "store/history.h"

struct selection {
        const struct version **versions; /* oldest first */
        size_t n_versions;
        bool by_address;
};

/*
 * Every version, of any time, that the first of these finds: the exact name, a hexadecimal address,
 * a glob, a part of just one name. Otherwise it logs the nearest names, and fails with -ENOENT, or
 * with -ENOTUNIQ for a part of several. It needs selection_deinit() even then.
 */
int selection_init(struct selection *selection, const struct history *history, const char *name);
void selection_deinit(struct selection *selection);

/* Which of those would find it, from the strictest. */
enum selection_match {
        MATCH_EXACT,
        MATCH_ADDRESS,
        MATCH_GLOB,
        MATCH_PART,
        MATCH_NONE,
};

int selection_best_match(const struct history *history, const char *name,
                         enum selection_match *ret_match);

/* Hexadecimal, with or without 0x. */
bool selection_parse_address(const char *text, uint64_t *ret_address);

/* May leave none. */
void selection_keep_live(struct selection *selection, uint64_t time);

/*
 * One of each name, or one for an address: that which lasted longest, and of those the last
 * reported. It logs a note of what it drops.
 */
int selection_keep_last(struct selection *selection, const struct history *history);

#define SELECTION_HELP                                                                             \
        "NAME is a function's name, a hexadecimal address in it, a glob, or a part that\n"         \
        "only one name has.\n"
