/* SPDX-License-Identifier: MIT */
/* What a capture says about one page, in the time that has yet to be compared with memory. */
#pragma once

#include "base/rangemap.h"
#include "ctl/exact/page.h"
#include "store/history.h"

/* The part of a version, a gap or an unmap that lies in the page. An unmap takes no time. */
struct claim {
        unsigned start, end; /* offsets in the page */
        uint64_t begin, finish;
        const struct version *version; /* NULL for the other two */
        bool is_stub;

        struct bytes name;
        const uint8_t *code; /* the byte at `start`; NULL if it is not known */
        struct bytes overhang;

        /* If it is a patched version of an earlier claim: that one, and where the two differ. */
        const struct claim *previous;
        unsigned patch_start, patch_end;
};

struct claims {
        struct claim *all; /* by their beginnings */
        size_t count;
};

/* A capture's versions, by page. A zeroed one is empty. */
struct claim_index {
        const struct history *history;
        struct claim_key *keys;
        size_t n_keys;
        struct gap *voids; /* gaps and unmaps */
        size_t n_voids;
};

/* Leaves out what had ended by `since`. */
void claim_index_init(struct claim_index *index, const struct history *history, uint64_t since);
void claim_index_deinit(struct claim_index *index);

/* Whether any claim on that page begins at `since` or later. */
bool claim_index_has_news(const struct claim_index *index, uint64_t page, uint64_t since);

/* They last as long as the history. */
struct claims claims_find(const struct claim_index *index, uint64_t page, uint64_t since);
void claims_deinit(struct claims *claims);

static inline uint8_t claim_byte(const struct claim *claim, unsigned offset)
{
        return claim->code[offset - claim->start];
}
