/* SPDX-License-Identifier: MIT */
/* What to suggest when a name selects no function, or too many. */
#pragma once

#include "model/timeline.h"

#define CANDIDATES_MAX 10

/* The best few, best first. A zeroed list is empty. */
struct candidates {
        struct candidate {
                const char *name;
                uint64_t address;
                uint64_t distance;
        } best[CANDIDATES_MAX];
        size_t count;
};

void candidates_offer(struct candidates *candidates, struct candidate candidate);

/* Each offers all versions. `names` has one for each. */
void candidates_offer_similar(struct candidates *candidates, const struct timeline *timeline,
                              const char *const *names, const char *text);
void candidates_offer_neighbours(struct candidates *candidates, const struct timeline *timeline,
                                 const char *const *names, uint64_t address);

void candidates_log(const struct candidates *candidates);
