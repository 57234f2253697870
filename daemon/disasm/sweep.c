/* SPDX-License-Identifier: MIT */
/*
 * Tells instructions from data, which JITs mix. Each byte goes to the first claim on it, and the
 * surest claims are made first: tables of addresses; what branches reach, and the constants that it
 * reads; what follows a call, which may never return; and then the rest, in order.
 */
#include "disasm/sweep.h"

#include "base/alloc.h"
#include "base/cleanup.h"

/* Of bytes that nothing is known about. */
#define DATA_ROW 8

struct offsets {
        uint32_t *items;
        size_t count;
};

struct sweep {
        const struct isa_traits *traits;
        struct decoder *decoder;
        uint64_t address;
        const uint8_t *code;
        size_t size;

        struct instruction *instructions;
        size_t n_instructions;
        bool *claimed; /* by offset */
        struct offsets targets;
        struct offsets returns;
};

static void sweep_deinit(struct sweep *sweep)
{
        decoder_free(sweep->decoder);
        free(sweep->claimed);
        free(sweep->targets.items);
        free(sweep->returns.items);
}

static void push(struct sweep *sweep, struct offsets *offsets, uint64_t offset)
{
        if (offset < sweep->size && offset % sweep->traits->unit == 0 && !sweep->claimed[offset])
                XAPPEND(offsets->items, offsets->count, (uint32_t)offset);
}

static size_t count_unclaimed(const struct sweep *sweep, uint64_t offset, size_t limit)
{
        size_t count = 0;

        while (count < limit && offset + count < sweep->size && !sweep->claimed[offset + count])
                count++;
        return count;
}

static void claim(struct sweep *sweep, size_t offset, struct instruction instruction)
{
        instruction.offset = (uint32_t)offset;
        memset(sweep->claimed + offset, true, instruction.size);
        XAPPEND(sweep->instructions, sweep->n_instructions, instruction);
}

static void claim_data(struct sweep *sweep, size_t offset, size_t size)
{
        claim(sweep, offset, (struct instruction){ .size = (uint8_t)size, .flow = FLOW_DATA });
}

static void claim_constant(struct sweep *sweep, uint64_t offset, size_t size)
{
        size_t word = sweep->traits->pointer_size;

        if (count_unclaimed(sweep, offset, size) == size)
                for (size_t done = 0; done < size; done += word)
                        claim_data(sweep, offset + done, min_u64(word, size - done));
}

static bool decode(struct sweep *sweep, size_t offset, struct instruction *ret_instruction)
{
        struct bytes code = { sweep->code + offset,
                              count_unclaimed(sweep, offset, sweep->traits->longest) };

        return code.size > 0 && offset % sweep->traits->unit == 0 &&
               sweep->decoder->decode(sweep->decoder, code, sweep->address + offset,
                                      ret_instruction);
}

/* Claims instructions for as long as each is sure to lead to the next. */
static void follow(struct sweep *sweep, size_t offset)
{
        struct instruction instruction;

        sweep->decoder->restart(sweep->decoder);
        while (decode(sweep, offset, &instruction)) {
                uint64_t target = instruction.target - sweep->address;

                claim(sweep, offset, instruction);
                offset += instruction.size;
                if (instruction.has_target && instruction.read_size > 0)
                        claim_constant(sweep, target, instruction.read_size);
                else if (instruction.has_target)
                        push(sweep, &sweep->targets, target);

                if (instruction.flow == FLOW_CALL)
                        push(sweep, &sweep->returns, offset);
                if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH)
                        break;
        }
}

static void follow_all(struct sweep *sweep)
{
        while (sweep->targets.count > 0 || sweep->returns.count > 0) {
                struct offsets *next = sweep->targets.count > 0 ? &sweep->targets : &sweep->returns;

                follow(sweep, next->items[--next->count]);
        }
}

static bool points_inside(const struct sweep *sweep, size_t offset)
{
        size_t word = sweep->traits->pointer_size;
        uint64_t value = 0;

        if (offset + word > sweep->size)
                return false;
        memcpy(&value, sweep->code + offset, word);
        return value != 0 && value - sweep->address < sweep->size &&
               count_unclaimed(sweep, offset, word) == word;
}

/* Words that point into the function, as those of a switch do. */
static void claim_table(struct sweep *sweep, size_t offset)
{
        size_t word = sweep->traits->pointer_size, unit = sweep->traits->unit;

        for (; points_inside(sweep, offset); offset += word) {
                uint64_t value = 0;

                memcpy(&value, sweep->code + offset, word);
                claim_data(sweep, offset, word);
                push(sweep, &sweep->targets, (value - sweep->address) / unit * unit);
        }
}

/* One such word may be an instruction's immediate, but two in a row are not. */
static void claim_long_tables(struct sweep *sweep)
{
        for (size_t offset = 0; offset < sweep->size; offset += sweep->traits->unit)
                if (points_inside(sweep, offset) &&
                    points_inside(sweep, offset + sweep->traits->pointer_size))
                        claim_table(sweep, offset);
}

/* Up to the next thing that decodes. Words stay apart, as each may be an instruction too new for
 * us. */
static void claim_undecodable(struct sweep *sweep, size_t offset)
{
        size_t unit = sweep->traits->unit, size = unit - offset % unit;
        size_t limit = count_unclaimed(sweep, offset, unit == 1 ? DATA_ROW : size);
        struct instruction ignored;

        while (size < limit && !decode(sweep, offset + size, &ignored))
                size++;
        claim_data(sweep, offset, min_u64(size, limit));
}

DEFINE_COMPARE(compare_instructions, struct instruction, offset)

struct instruction *sweep_code(enum isa isa, uint64_t address, struct bytes code, size_t *ret_count)
{
        CLEANUP(sweep_deinit)
        struct sweep sweep = {
                .traits = isa_traits(isa),
                .decoder = isa_traits(isa)->decoder_new(isa),
                .address = address,
                .code = code.data,
                .size = code.size,
                .claimed = xcalloc(code.size, sizeof(bool)),
        };

        claim_long_tables(&sweep);
        follow(&sweep, 0);
        follow_all(&sweep);
        for (size_t offset = 0; offset < sweep.size; offset++) {
                if (sweep.claimed[offset])
                        continue;
                claim_table(&sweep, offset);
                follow(&sweep, offset);
                follow_all(&sweep);
                if (!sweep.claimed[offset])
                        claim_undecodable(&sweep, offset);
        }

        ARRAY_SORT(sweep.instructions, sweep.n_instructions, compare_instructions);
        *ret_count = sweep.n_instructions;
        return sweep.instructions;
}
