/* SPDX-License-Identifier: MIT */
/* The two things that a history is read from. For history.c alone. */
#pragma once

#include "store/history.h"

/* These fill in a history that has its path. `depth` counts the heirs that it is read for. */
int history_load_capture(struct history *history, unsigned depth);
int history_load_dump(struct history *history);

int history_read_from_capture(const struct history *history, const struct version *version,
                              bool whole, struct function *ret_function);
int history_read_from_dump(const struct history *history, const struct version *version, bool whole,
                           struct function *ret_function);

int history_open_ancestor(const char *path, unsigned depth, struct history **ret_history);
