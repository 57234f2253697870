/* SPDX-License-Identifier: MIT */
/* Reading the versions in a history's timeline: their functions, and where those are stored. */
#pragma once

#include "store/history.h"

/* The name, bytes and tables of one of the timeline's versions. Fails with -EBADMSG or -ENOMEM. */
int history_read(const struct history *history, const struct version *version,
                 struct function *ret_function);

/*
 * The same without lines, and with only the size of code that was moved or patched. This takes no
 * memory, whereas patched code and mended lines are kept until the history is freed.
 */
int history_read_without_lines(const struct history *history, const struct version *version,
                               struct function *ret_function);

/* The window in which the version began, or NULL. Of several, it is the one that ends last. */
const struct window *history_find_window(const struct history *history,
                                         const struct version *version);

/* Whether the version's code lies in an ancestor, and not in the capture itself. */
bool history_is_borrowed(const struct version *version);

/*
 * The sidecar's entry for the dump's records of a version, or of one before some of its patches.
 * False if the dump has none.
 */
bool history_find_records(const struct history *history, const struct version *version,
                          uint64_t *ret_locator);

/* The same for all versions that have not ended, as ranges: the value is the locator, and
 * the time is the index of the version. */
int history_find_live_records(const struct history *history, struct rangemap *ret_records);
