/* SPDX-License-Identifier: MIT */
/*
 * A capture's code. Each fact goes to the sidecar as it is, for our readers to interpret. A
 * jitdump's readers understand only loads, so the daemon keeps a model too, to tell them what the
 * others mean: a move or a patch restates the whole function, and a placeholder covers each name
 * that a gap hits.
 */
#pragma once

#include "model/model.h"
#include "server/capture/journal.h"

struct code {
        struct journal *journal;
        struct model model;    /* a function's value locates its latest records */
        uint64_t dump_time;    /* of what is written now. It only rises, as samply needs */
        uint64_t locator;      /* for the function that is about to begin */
        struct range incoming; /* its addresses, if it is sure to have them */
        uint64_t largest;      /* of the functions so far */

        struct rangemap stale; /* covers the names that have ended, which the dump still has */
        struct range unmasked; /* covers the gaps that may lack a placeholder */
};

void code_init(struct code *code, struct journal *journal);
void code_deinit(struct code *code);

/* Takes up what an earlier daemon knew. */
int code_restore(struct code *code, const struct history *history);

/*
 * Adds to the journal's batch. `function` is a load's, or has a patch's bytes as its code. Fails
 * with -ENOENT for a move or patch of nothing. Any other failure has left a gap.
 */
int code_store(struct code *code, const struct fact *fact, const struct function *function);

/* A load that leaves no gap if it fails, since the parent still has it. */
int code_inherit(struct code *code, const struct fact *load, const struct function *function);

/* Stores the gap that a fact leaves if it is lost. That of a gap is itself. */
void code_lose(struct code *code, const struct fact *fact);

/* The same for all in a commit that failed. It adds nothing to the batch. */
void code_lose_batch(struct code *code, const struct buffer *entries);

/* Adds the placeholders that are due, as far as there is room. */
void code_mask(struct code *code);

static inline bool code_is_masked(const struct code *code)
{
        return code->unmasked.start >= code->unmasked.end;
}
