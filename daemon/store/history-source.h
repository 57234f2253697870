/* SPDX-License-Identifier: MIT */
/* The two things that a history is read from. For history.c alone. */
#pragma once

#include "store/history.h"

/* A daemon refers to an ancestor that has its code itself, so real chains are far shorter. */
#define HISTORY_DEPTH_MAX 16

/* These fill in a history that has its path, and leave the timeline to be settled. */
int history_load_capture(struct history *history, unsigned depth);
int history_load_dump(struct history *history);

int history_read_from_capture(const struct history *history, const struct version *version,
                              struct function *ret_function);
int history_read_from_dump(const struct history *history, const struct version *version,
                           bool mend_lines, struct function *ret_function);

int history_open_ancestor(const char *path, unsigned depth, struct history **ret_history);
