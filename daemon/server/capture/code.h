/* SPDX-License-Identifier: MIT */
/*
 * A capture's code. Each fact goes to the sidecar as it is, for our readers to interpret. A
 * jitdump's readers understand only loads, so the daemon keeps a model too, to tell them what the
 * others mean: a move or a patch restates the whole function, and a placeholder covers each name
 * that a gap hits.
 */
#pragma once

#include "model/model.h"
#include "server/capture/bursts.h"
#include "server/capture/journal.h"
#include "server/capture/stored.h"

struct code {
        struct journal *journal;
        struct model model;      /* a function's value is a packed struct stored */
        uint64_t dump_time;      /* of what is written now. It only rises, as samply needs */
        struct stored stored;    /* for the function that is about to begin */
        struct range incoming;   /* its addresses, if it is sure to have them */
        uint64_t largest;        /* of the functions so far */
        uint64_t n_functions;    /* that are live */
        uint64_t live_bytes;     /* that they take in the files */
        uint64_t bytecode_bytes; /* of those, which a checkpoint has to copy */
        struct bursts bursts;

        struct rangemap stale; /* covers the names that have ended, which the dump still has */
        struct range unmasked; /* covers the gaps that may lack a placeholder */

        bool partial; /* the model lacks inherited code */
        bool missed;  /* a move, a patch or a gap may have been of such code */
};

void code_init(struct code *code, struct journal *journal);
void code_deinit(struct code *code);

/* For a function or a gap that the files have already. */
int code_adopt(struct code *code, const struct fact *fact, struct stored stored);

/* For a name that has ended, and that the dump has. */
void code_note_stale(struct code *code, uint64_t start, uint64_t end);

/*
 * Adds to the journal's batch. `function` is a load's, or has a patch's bytes as its code. Fails
 * with -ENOENT for a move or patch of nothing. Any other failure has left a gap.
 */
int code_store(struct code *code, const struct fact *fact, const struct function *function);

/*
 * For inherited code. A failure leaves no gap, since the parent still has it. A LOAD is the code as
 * it was inherited; anything else only tells the dump what moves and patches have made of that.
 */
int code_inherit(struct code *code, enum sidecar_type type, uint64_t time,
                 const struct function *function);

/* The same for code that has ended, and that the dump is not to name any more. */
int code_inherit_past(struct code *code, uint64_t time, const struct function *function);

/* A function of the model, with its patches so far. `storage` must be empty. */
int code_read(const struct code *code, const struct range *live, struct buffer *storage,
              struct function *ret_function);

/* Stores the gap that a fact leaves if it is lost. That of a gap is itself. */
void code_lose(struct code *code, const struct fact *fact);

/* The same for all in a commit that failed. It adds nothing to the batch. */
void code_lose_batch(struct code *code, const struct buffer *entries);

/* Adds the bursts of patches that are due, as far as there is room; or `all` at the end. */
void code_restate_bursts(struct code *code, bool all);

/* Adds the placeholders that are due, as far as there is room. */
void code_mask(struct code *code);

/* Has that look at all gaps again. */
static inline void code_review_masks(struct code *code)
{
        code->unmasked = (struct range){ .end = UINT64_MAX };
}

static inline bool code_is_masked(const struct code *code)
{
        return code->unmasked.start >= code->unmasked.end;
}
