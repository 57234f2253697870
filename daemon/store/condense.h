/* SPDX-License-Identifier: MIT */
/*
 * Sums a history up in entries that give the same answers from some time on, and whose size follows
 * the code that is live then. They are ordinary entries, and refer to the dump as it is.
 */
#pragma once

#include "store/history.h"

struct condensation {
        uint64_t time;         /* no fact is later */
        const uint64_t *forks; /* in order: earlier instants that must be kept for children */
        size_t n_forks;
};

/* Cursors are left out. The history must have no end. Fails with -EBADMSG or -ENOMEM. */
int condense(const struct history *history, struct condensation condensation,
             struct buffer *entries);
