/* SPDX-License-Identifier: MIT */
/* What a NAME argument means. */
#pragma once

#include "store/history.h"

/* From the strictest. */
enum selection_match {
        MATCH_EXACT,
        MATCH_METHOD, /* the name without its tier, as reports have it */
        MATCH_ADDRESS,
        MATCH_GLOB,
        MATCH_PART,
        MATCH_NONE,
};

struct selection {
        const struct history *history;
        const char *text;
        const char **names; /* of all the history's versions, read once for the several passes */

        enum selection_match match;
        const struct version **versions; /* oldest first */
        size_t n_versions;
};

/* Selects every version, of any time, that the strictest match finds. Borrows both arguments. */
void selection_init(struct selection *selection, const struct history *history, const char *text,
                    bool with_stubs);
void selection_deinit(struct selection *selection);

/* Logs the nearest names and fails: with -ENOENT for no match, -ENOTUNIQ for a part of several. */
int selection_check(const struct selection *selection);

/*
 * For an address: whether its code is unknown at `time`. At TIME_NEVER: whether the last code that
 * it had is. If so, this logs it and fails with -ENODATA.
 */
int selection_check_known(const struct selection *selection, uint64_t time);

/* Whether all that it has are tiers of one method. */
bool selection_is_one_method(const struct selection *selection);

/* Hexadecimal, with or without 0x. */
bool selection_parse_address(const char *text, uint64_t *ret_address);

/* May leave none. */
void selection_keep_live(struct selection *selection, uint64_t time);

/*
 * One of each name, or one for an address: that which lasted longest, and of those the one
 * that a JVM runs, or else the last reported. It logs a note of what it drops.
 */
void selection_keep_last(struct selection *selection);

#define SELECTION_HELP                                                                             \
        "NAME is a function's name with or without its tier, a hexadecimal address in it,\n"       \
        "a glob, or a part that only one name has.\n"
