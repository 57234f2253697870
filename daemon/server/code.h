/* SPDX-License-Identifier: MIT */
/*
 * A capture's functions. Readers of a jitdump only understand loads, so a move or a patch is stored
 * as a new version of the whole function; that is why the daemon keeps track of the live ones.
 */
#pragma once

#include "server/capture.h"
#include "server/notification.h"

/* One instant, on the capture's timeline and as the dump is to date it. */
struct moment {
        uint64_t time;
        uint64_t dump_time;
};

/* Adds to the capture's batch. Fails with -ENOENT for a move or patch of nothing. */
int code_apply(struct capture *capture, const struct notification *notification,
               const struct moment *moment);

int code_add(struct capture *capture, const struct function *function, enum function_origin origin,
             const struct moment *moment);

/* Forgets the functions in the range that are no later than `time`. Returns whether any were. */
bool code_forget(struct capture *capture, uint64_t start, uint64_t end, uint64_t time);

void code_after_commit(struct capture *capture, int error);
