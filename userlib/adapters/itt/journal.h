/* SPDX-License-Identifier: MIT */
/*
 * PHP's forked workers share one JIT buffer: each runs code that only the one that compiled it was
 * told of. So they also share a journal of their loads, from which each fills its own capture, with
 * the original times. It holds the bytes, because PHP unmaps the buffer before a process exits.
 * The caller serialises the calls of one process.
 */
#pragma once

#include <stdbool.h>

#include "jitdump.h"

/* Call it before the first fork. If it fails or is never called, the others do nothing. */
void journal_open(void);

/* Leaves a load for the others, after journal_catch_up(). A full journal takes no more. */
void journal_append(const struct jitdump_code *code);

bool journal_is_behind(void);

/* Reports the loads that this process has not seen yet, or all to a daemon that came late. */
void journal_catch_up(struct jitdump *handle);
