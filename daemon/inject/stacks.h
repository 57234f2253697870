/* SPDX-License-Identifier: MIT */
/* Unwinding a recording's samples, and the frames that end the stacks which cannot be finished. */
#pragma once

#include "elf/objects.h"
#include "inject/inlined.h"

struct stack_counts {
        uint64_t ends[UNWOUND_COUNT];
        uint64_t nameless; /* of the whole ones */
        uint64_t nameable; /* of those; see struct chain */
        uint64_t deepest;
};

struct stacks {
        struct code_cache cache;
        struct chain chain; /* of the latest sample */
        uint64_t ip;        /* its innermost frame that is not inlined */
        struct inlined inlined;

        /* Each cause has a function of its own, in the page that no process can map. */
        struct placement markers[UNWOUND_COUNT - UNWOUND_PAST_COPY];
        struct objects objects;
};

/* The address that ends a chain for that cause; and the name at such an address, or NULL. */
uint64_t stacks_marker(enum unwound end);
const char *stacks_marker_name(uint64_t address);

int stacks_new(const struct header *header, struct stacks **ret_stacks);
void stacks_free(struct stacks *stacks);

/* With its marker, if it needs one. NULL for a sample that is left as it is. `stacks` may be NULL.
 */
const struct chain *stacks_unwind(struct stacks *stacks, const struct process *process,
                                  const struct event *sample);

void stack_counts_add(struct stack_counts *counts, const struct chain *chain);
uint64_t stack_counts_truncated(const struct stack_counts *counts);
