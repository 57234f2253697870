/* SPDX-License-Identifier: MIT */
#include "inject/polls.h"

#include "base/alloc.h"
#include "disasm/listing.h"

/* The agent gives a safepoint the one byte before it. */
static bool has_only_safepoints(const struct inlines *inlines)
{
        for (size_t i = 0; i < inlines->n_ranges; i++)
                if (inlines->ranges[i].end - inlines->ranges[i].start > 1)
                        return false;
        return true;
}

/* test %eax, (%reg) */
static bool is_poll(const struct listing *listing, const struct instruction *instruction)
{
        const uint8_t *code = listing_code_from(listing, instruction->offset).data;

        if (instruction->flow != FLOW_NEXT || instruction->size < 2 || instruction->size > 4)
                return false;
        code += code[0] == 0x41;
        return code[0] == 0x85 && code[1] < 0x48 && (code[1] & 0x38) == 0;
}

static int compare_sizes(const void *left, const void *right)
{
        const struct loop *a = left, *b = right;

        return compare_u64(b->size, a->size);
}

void polls_find(const struct history *history, const struct version *version,
                const struct inlines *inlines, struct rangemap *polls)
{
        CLEANUP(listing_deinit) struct listing listing = { 0 };
        CLEANUP(rangemap_deinit) struct rangemap innermost = { 0 };

        if (!has_only_safepoints(inlines) || listing_init(&listing, history, version, false) < 0 ||
            listing.function.frame.size == 0 || listing.isa != ISA_X86_64)
                return;

        ARRAY_SORT(listing.loops, listing.n_loops, compare_sizes);
        for (size_t i = 0; i < listing.n_loops; i++)
                xrangemap_assign(
                        &innermost,
                        (struct range){ listing.loops[i].offset,
                                        listing.loops[i].offset + (uint64_t)listing.loops[i].size,
                                        .value = i });

        /* A loop whose polls disagree is really two, and gets the record of neither. */
        CLEANUP(freep) uint64_t *records = xcalloc(listing.n_loops, sizeof(*records));
        for (const struct instruction *it = listing.instructions;
             it < listing.instructions + listing.n_instructions; it++) {
                const struct range *loop =
                        is_poll(&listing, it) ? rangemap_at(&innermost, it->offset) : NULL;
                uint64_t *record = loop && it->offset > 1 ? &records[loop->value] : NULL;

                if (record)
                        *record = *record == 0 || inlines_find(inlines, *record) ==
                                                          inlines_find(inlines, it->offset - 1)
                                          ? it->offset - 1
                                          : UINT64_MAX;
        }

        /* One that has no poll, such as a short counted one, is part of the loop around it. */
        for (size_t i = 0; i < listing.n_loops; i++)
                if (records[i] != 0)
                        xrangemap_assign(polls,
                                         (struct range){ listing.loops[i].offset,
                                                         listing.loops[i].offset +
                                                                 (uint64_t)listing.loops[i].size,
                                                         .value = records[i] });
}
