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

bool journal_is_open(void);

/*
 * Leaves a load for the others, after journal_catch_up(). False from when the journal is full: as
 * no worker can then know what the others overwrite, all code is unknown.
 */
bool journal_append(const struct jitdump_code *code);

bool journal_is_behind(void);

/* Reports the loads that this process has not seen yet, or all after journal_rewind(). */
void journal_catch_up(struct jitdump *handle);
void journal_rewind(void);

/* Reports those that it has seen again, as of now, which ends the doubt after a loss. */
void journal_restate(struct jitdump *handle);
