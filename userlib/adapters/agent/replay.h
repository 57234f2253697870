/* SPDX-License-Identifier: MIT */
/* When an adapter is to report all live code again. The caller serialises these calls. */
#pragma once

#include <stdbool.h>

#include "jitdump.h"

enum {
        REPLAY_NEW_CAPTURE = 1,
        REPLAY_LOSS = 2,
};

struct replay {
        unsigned causes;
        uint64_t lost;

        /* One that ends in a loss itself, as under a full disk, is repeated ever more rarely. */
        uint64_t not_before;
        unsigned doublings;
};

/* Looks for the daemon. Returns the causes if a replay is due now, else 0. */
unsigned replay_poll(struct replay *replay, struct jitdump *handle);

/* After a loss that the library has not counted, or a replay that has failed. */
static inline void replay_owe(struct replay *replay)
{
        replay->causes |= REPLAY_LOSS;
}

/*
 * For code that cannot be reported, so that its addresses keep no earlier name. Any thread may call
 * it. `time` is of CLOCK_MONOTONIC, or 0 for now.
 */
void replay_leave_gap(struct jitdump *handle, const void *address, uint64_t size, uint64_t time);
