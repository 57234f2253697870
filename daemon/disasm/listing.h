/* SPDX-License-Identifier: MIT */
/* One version of a function, taken apart into instructions, data, basic blocks and loops. */
#pragma once

#include "disasm/hotspot.h"
#include "disasm/isa.h"
#include "store/history.h"

/* Instructions that run from first to last, calls included; or a stretch of data. */
struct block {
        uint32_t offset;
        uint32_t size;
        uint32_t first; /* its instructions */
        uint32_t count;
};

/* From the target of a backward branch to the end of the last one that closes a cycle with it. */
struct loop {
        uint64_t address;
        uint32_t offset;
        uint32_t size;
        uint32_t block; /* its first */
};

struct listing {
        const struct history *history;
        const struct version *version;
        struct function function;
        enum isa isa;
        uint64_t address; /* without Thumb's low bit */

        /* All by rising offset. The instructions, of which data is a kind, cover every byte. */
        struct instruction *instructions;
        size_t n_instructions;
        struct block *blocks;
        size_t n_blocks;
        struct loop *loops;
        size_t n_loops;

        /* Of a JVM's code that is diffable, and else NULL: its bytes, and an enum mark for each. */
        uint8_t *unlinked, *marks;
        bool layout_varies; /* so that neither padding nor offsets mean anything */
};

/*
 * Makes no text and looks at no other function, so it is cheap. Arm code is Thumb if `thumb` or its
 * address is odd. Fails with -ENODATA if the bytes are unknown, and with -ENOEXEC for another
 * machine. It needs listing_deinit() even then.
 */
int listing_init(struct listing *listing, const struct history *history,
                 const struct version *version, bool thumb);

/* The same for a diffable formatter: the code is as it was compiled, before it was linked. */
int listing_init_diffable(struct listing *listing, const struct history *history,
                          const struct version *version, bool thumb);
void listing_deinit(struct listing *listing);

/* Whether there is a decoder for its machine. */
bool listing_is_possible(const struct history *history);

/* Words for a failure of listing_init(). */
const char *listing_strerror(int error);

static inline bool listing_contains(const struct listing *listing, uint64_t address)
{
        return address - listing->address < listing->function.code.size;
}

static inline enum mark listing_mark(const struct listing *listing,
                                     const struct instruction *instruction)
{
        return listing->marks ? listing->marks[instruction->offset] : MARK_NONE;
}

/* The code from an offset on. */
static inline struct bytes listing_code_from(const struct listing *listing, size_t offset)
{
        return (struct bytes){ listing->function.code.data + offset,
                               listing->function.code.size - offset };
}

/* The block that holds an address, or NULL. */
const struct block *listing_block_at(const struct listing *listing, uint64_t address);

/* How many aligned chunks of `chunk_size` bytes a loop touches. */
static inline uint64_t loop_chunks(const struct loop *loop, uint64_t chunk_size)
{
        return (loop->address % chunk_size + loop->size + chunk_size - 1) / chunk_size;
}
