/* SPDX-License-Identifier: MIT */
#include "disasm/formatter.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "disasm/links.h"
#include "disasm/name.h"
#include "store/versions.h"

#define MASK "<address>"

/* A name is repeated at each call, so a long one would multiply the size of the text. */
#define CALLEE_BYTES_MAX 1024

struct formatter formatter_make(const struct listing *listing, const struct symbols *symbols,
                                uint64_t time, bool diffable)
{
        return (struct formatter){ listing,
                                   symbols,
                                   time,
                                   diffable,
                                   .builtins = diffable ? (struct builtins_copy){ 0 }
                                                        : builtins_find_copy(listing, symbols),
                                   .decoder = isa_traits(listing->isa)->decoder_new(listing->isa) };
}

void formatter_deinit(struct formatter *formatter)
{
        decoder_free(STEAL(formatter->decoder));
        buffer_deinit(&formatter->text);
        buffer_deinit(&formatter->callee);
}

static void append(struct buffer *buffer, const char *text)
{
        buffer_append(buffer, text, strlen(text));
}

static void append_offset(struct buffer *buffer, uint64_t offset)
{
        if (offset > 0)
                append(buffer, TEXT_PRINT(24, "+0x%" PRIx64, offset));
}

static const struct version *find_function(const struct formatter *formatter, uint64_t address)
{
        const struct version *own = formatter->listing->version;
        const struct symbols *symbols = formatter->symbols;

        if (formatter->time != TIME_OF_VERSION)
                return symbols_find(symbols, address, formatter->time).version;

        struct answer last = symbols_find(symbols, address, min_u64(own->end - 1, symbols->latest));
        return last.version || last.gap ? last.version
                                        : symbols_find(symbols, address, own->begin).version;
}

static bool is_run_of_ones(uint64_t value)
{
        return ((value | (value - 1)) & ((value | (value - 1)) + 1)) == 0;
}

/*
 * Whether a number is more likely a pointer than a constant. Bit masks are kept, and so are V8's
 * small integers, whose low half is 0.
 */
static bool looks_like_address(enum isa isa, uint64_t value)
{
        if (is_run_of_ones(value))
                return false;
        if (isa_traits(isa)->pointer_size == 4)
                return value >= 16 * MIB && value < 0xfff00000;
        return value > UINT32_MAX && value < UINT64_C(1) << 48 && (uint32_t)value != 0;
}

static void append_label(struct formatter *formatter, const struct block *block, uint64_t address)
{
        append(&formatter->text, TEXT_PRINT(24, "L%td", block - formatter->listing->blocks));
        if (!formatter->listing->layout_varies)
                append_offset(&formatter->text,
                              address - formatter->listing->address - block->offset);
}

/* .NET ends a name with its tier, as in "Sum(int32)[QuickJitted]". A cell leads to each in turn. */
static struct bytes without_tier(struct bytes name)
{
        const uint8_t *end = memrchr(name.data, ')', name.size);

        if (end && end[1] == '[')
                name.size = (size_t)(end + 1 - name.data);
        return name;
}

static bool append_function(struct formatter *formatter, const struct version *version,
                            uint64_t address, bool any_tier)
{
        const struct history *history = formatter->listing->history;
        struct function function;

        if (history_read_without_lines(history, version, &function) < 0)
                return false;

        formatter->callee.size = 0;
        name_append(&formatter->callee, any_tier ? without_tier(function.name) : function.name,
                    CALLEE_BYTES_MAX, formatter->diffable);
        append(&formatter->text, formatter->diffable ? "<" : " <");
        buffer_append(&formatter->text, formatter->callee.data, formatter->callee.size);
        append_offset(&formatter->text, address - code_address(history, version->address));
        append(&formatter->text, ">");
        return true;
}

/*
 * For an address that only stands for a function. What is known of those depends on what else has
 * run, so diffable code does without.
 */
static bool append_indirect(struct formatter *formatter, uint64_t address)
{
        const struct builtins_copy *copy = &formatter->builtins;
        const struct version *callee =
                address - copy->address < copy->size
                        ? find_function(formatter, address - copy->address + copy->original)
                        : links_follow(formatter->symbols, formatter->listing->version, address);

        return callee && append_function(formatter, callee, callee->address, copy->size == 0);
}

static void append_operand(struct formatter *formatter, const struct operand *operand,
                           const char *spelled)
{
        const struct listing *listing = formatter->listing;
        bool certain = operand->kind == OPERAND_ADDRESS || operand->kind == OPERAND_ADDRESS_PART;
        bool whole = operand->kind == OPERAND_ADDRESS || operand->kind == OPERAND_NUMBER;
        /* Even in a dump that puts code there, a number so small is a constant. */
        bool possible = certain || operand->value >= 64 * KIB;
        const struct block *block = possible ? listing_block_at(listing, operand->value) : NULL;
        const struct version *other =
                possible && !block ? find_function(formatter, operand->value) : NULL;

        if (block && (formatter->diffable || (certain && whole))) {
                append_label(formatter, block, operand->value);
                return;
        }
        if (!formatter->diffable)
                buffer_append(&formatter->text, spelled, operand->length);
        if (!formatter->diffable && operand->kind == OPERAND_ADDRESS &&
            append_indirect(formatter, operand->value))
                return;
        if (other && !(formatter->diffable && other->observed) &&
            append_function(formatter, other, operand->value, false))
                return;

        if (formatter->diffable && (certain || operand->kind == OPERAND_POINTER ||
                                    looks_like_address(listing->isa, operand->value))) {
                append(&formatter->text, MASK);
        } else if (formatter->diffable) {
                buffer_append(&formatter->text, spelled, operand->length);
        } else if (block) {
                append(&formatter->text, " <");
                append_label(formatter, block, operand->value);
                append(&formatter->text, ">");
        }
}

static void append_spelling(struct formatter *formatter, const struct spelling *spelling,
                            enum mark mark)
{
        static const char *const masks[] = {
                [MARK_OOP] = "<oop>",
                [MARK_METADATA] = "<metadata>",
                [MARK_PATCHED] = "<resolved later>",
                [MARK_CLASS_BASE] = "<class base>",
                [MARK_VIRTUAL_CALL] = "<virtual method>",
                [MARK_BOUND_CALL] = "<method>",
                [MARK_FIELD] = "<resolved later>",
                [MARK_ENTRY] = "<entry>",
                [MARK_PADDING] = "<padding>",
        };
        size_t masked = mark == MARK_FIELD ? 0 : spelling->n_operands - 1, done = 0;

        if (mark == MARK_ENTRY || mark == MARK_PADDING) {
                append(&formatter->text, masks[mark]);
                return;
        }
        for (size_t i = 0; i < spelling->n_operands; i++) {
                const struct operand *operand = &spelling->operands[i];

                buffer_append(&formatter->text, spelling->text + done, operand->start - done);
                if (mark != MARK_NONE && i == masked)
                        append(&formatter->text, masks[mark]);
                else
                        append_operand(formatter, operand, spelling->text + operand->start);
                done = operand->start + operand->length;
        }
        append(&formatter->text, spelling->text + done);
}

static void append_data(struct formatter *formatter, const uint8_t *data, size_t size)
{
        struct operand word = { .kind = OPERAND_NUMBER, .length = 2 + 2 * size };

        if (size != 4 && size != 8) {
                for (size_t i = 0; i < size; i++)
                        append(&formatter->text,
                               TEXT_PRINT(16, "%s0x%02x", i == 0 ? ".byte " : ", ", data[i]));
                return;
        }
        memcpy(&word.value, data, size);
        append(&formatter->text, size == 4 ? ".long " : ".quad ");
        append_operand(formatter, &word, TEXT_PRINT(24, "0x%0*" PRIx64, 2 * (int)size, word.value));
}

struct formatted formatter_next(struct formatter *formatter, const struct instruction *instruction)
{
        struct bytes code = listing_code_from(formatter->listing, instruction->offset);
        struct decoder *decoder = formatter->decoder;
        struct spelling spelling;

        formatter->text.size = formatter->callee.size = 0;
        if (instruction->flow != FLOW_DATA &&
            decoder->spell(decoder, code, formatter->listing->address + instruction->offset,
                           &spelling))
                append_spelling(formatter, &spelling,
                                listing_mark(formatter->listing, instruction));
        else
                append_data(formatter, code.data, instruction->size);
        if (instruction->flow == FLOW_DATA || instruction->flow == FLOW_JUMP)
                decoder->restart(decoder);

        buffer_append(&formatter->text, "", 1);
        buffer_append(&formatter->callee, "", 1);
        exit_unless_allocated(!formatter->text.failed && !formatter->callee.failed);
        return (struct formatted){
                .text = (const char *)formatter->text.data,
                .function =
                        formatter->callee.size > 1 ? (const char *)formatter->callee.data : NULL,
        };
}

void formatter_walk_diffable(const struct listing *listing, const struct symbols *symbols,
                             uint64_t time, void (*take)(struct bytes line, void *userdata),
                             void *userdata)
{
        CLEANUP(formatter_deinit)
        struct formatter formatter = formatter_make(listing, symbols, time, true);
        CLEANUP(buffer_deinit) struct buffer line = { 0 };

        for (size_t i = 0; i < listing->n_blocks; i++) {
                const struct block *block = &listing->blocks[i];
                const char *label = TEXT_PRINT(24, "L%zu:\n", i);

                take(bytes_of_string(label), userdata);
                for (size_t j = 0; j < block->count; j++) {
                        const struct instruction *instruction =
                                &listing->instructions[block->first + j];
                        struct formatted formatted = formatter_next(&formatter, instruction);

                        if (listing_mark(listing, instruction) == MARK_PADDING)
                                continue;
                        line.size = 0;
                        append(&line, "    ");
                        append(&line, formatted.text);
                        append(&line, "\n");
                        exit_unless_allocated(!line.failed);
                        take(buffer_bytes(&line), userdata);
                }
        }
}
