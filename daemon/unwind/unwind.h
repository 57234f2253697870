/* SPDX-License-Identifier: MIT */
/* Makes a call chain of a sample's registers and its copy of the stack.
 * docs/internals/unwinding.md has the method. */
#pragma once

#include "perfdata/event.h"
#include "unwind/space.h"

/* So many fit a record in place of the smallest copy that can hold them. */
#define CHAIN_FRAMES_MAX 4000

struct chain {
        /* From the innermost on. Each lies within its instruction, so a caller's is within the
         * call. */
        uint64_t addresses[CHAIN_FRAMES_MAX + 1];
        size_t count;
        enum unwound end;
        bool has_nameless; /* a frame of JIT code, or of an interpreter, has no function's name */
        bool has_nameable; /* and its runtime could have been started so as to tell it */
};

/* Whether the recording's samples have what it takes. Fails with the cause. */
int unwind_check(const struct header *header);

void unwind_init_cache(struct code_cache *cache, const struct header *header);

/* The chain is empty for a thread of the kernel's. */
void unwind(struct code_cache *cache, const struct process *process, const struct event *sample,
            struct chain *ret_chain);
