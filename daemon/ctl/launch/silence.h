/* SPDX-License-Identifier: MIT */
/*
 * Tells of a stock runtime that has JIT code and reports none of it, once for each runtime. It
 * goes by what a process has mapped, so it needs no adapter to be there, or to work.
 */
#pragma once

#include "ctl/process/tree.h"

/* One that is not seen twice, this far apart, may have ended before it was ready to report. */
#define SILENCE_CONFIRM_MS 100

/* A zeroed one has seen nothing. */
struct silence {
        bool call_stacks;    /* were asked for */
        struct tree cleared; /* the processes that need no further look */
        struct suspect *suspects;
        size_t n_suspects;
        const struct runtime **told;
        size_t n_told;
};

void silence_deinit(struct silence *silence);

/*
 * Looks at the processes as they are now, and warns of one that has been silent for long. Returns
 * whether it has found one that it wants to see again in SILENCE_CONFIRM_MS.
 */
bool silence_look(struct silence *silence, const struct tree *processes);

/* Warns of those that have ended sooner. The daemon must still run. */
void silence_finish(struct silence *silence);
