/* SPDX-License-Identifier: MIT */
/*
 * Inlined frames in call chains. perf looks for them in DWARF only when it unwinds a stack itself,
 * and many tools never do. So each gets an address of its own, in a file where every inlined
 * function is a symbol that has two bytes for each of its lines.
 */
#pragma once

#include "elf/objects.h"
#include "unwind/unwind.h"

/* The kernel gives no process an address this high unless it asks for one. */
#define INLINED_ADDRESS (UINT64_C(1) << 52)

static inline bool inlined_has_address(uint64_t address)
{
        return address / INLINED_ADDRESS == 1;
}

/* Zeroed, it is empty. */
struct inlined {
        struct rangemap versions; /* a cache of their tables */
        void *names;              /* a tsearch() tree of the callees */
        struct callee **callees;
        size_t n_callees;

        struct placement *placements; /* of those, once they are written */
        struct objects objects;
        struct object_mapping mapping; /* of the one file */
};

void inlined_deinit(struct inlined *inlined);

/*
 * Adds the frames to a chain. Each chain comes twice, as the addresses are right only after
 * inlined_write(). A chain that has no room for them is cut off.
 */
void inlined_expand(struct inlined *inlined, const struct process *process, uint64_t time,
                    struct chain *chain);

/* For a placement's `outermost`. NULL if no chain has inlined frames of the version. */
const struct rangemap *inlined_outermost(const struct inlined *inlined,
                                         const struct version *version);

int inlined_write(struct inlined *inlined, const struct objects_request *request,
                  struct error *error);
