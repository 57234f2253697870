/* SPDX-License-Identifier: MIT */
/* The instants at which a history is asked when the caller has named none. */
#pragma once

#include "store/history.h"

/* The last instant that the capture knows of: now, or just before it ended. */
uint64_t history_latest(const struct history *history);

/*
 * The instant at which to judge coverage: the latest; but for a process that gave all its JIT
 * memory or all its code back before it ended, the last at which it had the most memory and still
 * had code.
 */
int history_coverage_time(const struct history *history, uint64_t *ret_time);
