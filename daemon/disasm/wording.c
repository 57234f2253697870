/* SPDX-License-Identifier: MIT */
#include "disasm/wording.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/macro.h"
#include "disasm/name.h"

#define MASK "<address>"

/* A name is repeated at each call, so a long one would multiply the size of the text. */
#define CALLEE_BYTES_MAX 1024

int wording_init(struct wording *wording, const struct listing *listing, const struct atlas *atlas,
                 uint64_t time, bool diffable)
{
        *wording = (struct wording){
                .listing = listing, .atlas = atlas, .time = time, .diffable = diffable
        };
        return decoder_new(listing->isa, &wording->decoder);
}

void wording_deinit(struct wording *wording)
{
        decoder_free(STEAL(wording->decoder));
        buffer_deinit(&wording->text);
        buffer_deinit(&wording->callee);
}

static void append(struct buffer *buffer, const char *text)
{
        buffer_append(buffer, text, strlen(text));
}

static void append_hex(struct buffer *buffer, const char *prefix, int digits, uint64_t value)
{
        char text[24];

        snprintf(text, sizeof(text), "0x%0*" PRIx64, digits, value);
        append(buffer, prefix);
        append(buffer, text);
}

static const struct version *find_function(const struct wording *wording, uint64_t address)
{
        const struct version *own = wording->listing->version;
        const struct atlas *atlas = wording->atlas;

        if (wording->time != TIME_OF_VERSION)
                return atlas_lookup(atlas, address, wording->time);
        return atlas_lookup(atlas, address, min_u64(own->end - 1, atlas->latest))
                       ?: atlas_lookup(atlas, address, own->begin);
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

static void append_label(struct wording *wording, const struct block *block, uint64_t address)
{
        uint64_t beyond = address - wording->listing->address - block->offset;
        char label[24];

        snprintf(label, sizeof(label), "L%td", block - wording->listing->blocks);
        append(&wording->text, label);
        if (beyond > 0)
                append_hex(&wording->text, "+", 1, beyond);
}

static bool append_function(struct wording *wording, const struct version *version,
                            uint64_t address)
{
        const struct history *history = wording->listing->history;
        uint64_t beyond = address - code_address(history, version->address);
        struct function function;

        if (history_read_without_lines(history, version, &function) < 0)
                return false;

        wording->callee.size = 0;
        name_append(&wording->callee, function.name, CALLEE_BYTES_MAX, wording->diffable);
        append(&wording->text, wording->diffable ? "<" : " <");
        buffer_append(&wording->text, wording->callee.data, wording->callee.size);
        if (beyond > 0)
                append_hex(&wording->text, "+", 1, beyond);
        append(&wording->text, ">");
        return true;
}

static void append_operand(struct wording *wording, const struct operand *operand,
                           const char *spelled)
{
        const struct listing *listing = wording->listing;
        bool certain = operand->kind == OPERAND_ADDRESS || operand->kind == OPERAND_ADDRESS_PART;
        bool whole = operand->kind == OPERAND_ADDRESS || operand->kind == OPERAND_NUMBER;
        /* Even in a dump that puts code there, a number so small is a constant. */
        bool possible = certain || operand->value >= 64 * KIB;
        const struct block *block = possible ? listing_block_at(listing, operand->value) : NULL;
        const struct version *other =
                possible && !block ? find_function(wording, operand->value) : NULL;

        if (block && (wording->diffable || (certain && whole))) {
                append_label(wording, block, operand->value);
                return;
        }
        if (!wording->diffable)
                buffer_append(&wording->text, spelled, operand->length);
        if (other && append_function(wording, other, operand->value))
                return;

        if (wording->diffable && (certain || operand->kind == OPERAND_POINTER ||
                                  looks_like_address(listing->isa, operand->value))) {
                append(&wording->text, MASK);
        } else if (wording->diffable) {
                buffer_append(&wording->text, spelled, operand->length);
        } else if (block) {
                append(&wording->text, " <");
                append_label(wording, block, operand->value);
                append(&wording->text, ">");
        }
}

static void append_spelling(struct wording *wording, const struct spelling *spelling)
{
        size_t done = 0;

        for (size_t i = 0; i < spelling->n_operands; i++) {
                const struct operand *operand = &spelling->operands[i];

                buffer_append(&wording->text, spelling->text + done, operand->start - done);
                append_operand(wording, operand, spelling->text + operand->start);
                done = operand->start + operand->length;
        }
        append(&wording->text, spelling->text + done);
}

static void append_data(struct wording *wording, const uint8_t *data, size_t size)
{
        struct operand word = { .kind = OPERAND_NUMBER, .length = 2 + 2 * size };
        char spelled[24];

        if (size != 4 && size != 8) {
                for (size_t i = 0; i < size; i++)
                        append_hex(&wording->text, i == 0 ? ".byte " : ", ", 2, data[i]);
                return;
        }
        memcpy(&word.value, data, size);
        snprintf(spelled, sizeof(spelled), "0x%0*" PRIx64, size == 4 ? 8 : 16, word.value);
        append(&wording->text, size == 4 ? ".long " : ".quad ");
        append_operand(wording, &word, spelled);
}

int wording_next(struct wording *wording, const struct instruction *instruction,
                 struct words *ret_words)
{
        struct bytes code = listing_code_from(wording->listing, instruction->offset);
        struct decoder *decoder = wording->decoder;
        struct spelling spelling;

        wording->text.size = wording->callee.size = 0;
        if (instruction->flow != FLOW_DATA &&
            decoder->spell(decoder, code, wording->listing->address + instruction->offset,
                           &spelling))
                append_spelling(wording, &spelling);
        else
                append_data(wording, code.data, instruction->size);
        if (instruction->flow == FLOW_DATA || instruction->flow == FLOW_JUMP)
                decoder->restart(decoder);

        buffer_append(&wording->text, "", 1);
        buffer_append(&wording->callee, "", 1);
        if (wording->text.failed || wording->callee.failed)
                return -ENOMEM;

        ret_words->text = (const char *)wording->text.data;
        ret_words->function = wording->callee.size > 1 ? (const char *)wording->callee.data : NULL;
        return 0;
}

int wording_walk_diffable(const struct listing *listing, const struct atlas *atlas, uint64_t time,
                          void (*take)(struct bytes line, void *userdata), void *userdata)
{
        CLEANUP(wording_deinit) struct wording wording = { 0 };
        CLEANUP(buffer_deinit) struct buffer line = { 0 };
        struct words words;

        int r = wording_init(&wording, listing, atlas, time, true);
        if (r < 0)
                return r;

        for (size_t i = 0; i < listing->n_blocks; i++) {
                const struct block *block = &listing->blocks[i];
                char label[24];

                snprintf(label, sizeof(label), "L%zu:\n", i);
                take((struct bytes){ (const uint8_t *)label, strlen(label) }, userdata);
                for (size_t j = 0; j < block->count; j++) {
                        r = wording_next(&wording, &listing->instructions[block->first + j],
                                         &words);
                        if (r < 0)
                                return r;

                        line.size = 0;
                        append(&line, "    ");
                        append(&line, words.text);
                        append(&line, "\n");
                        if (line.failed)
                                return -ENOMEM;
                        take((struct bytes){ line.data, line.size }, userdata);
                }
        }
        return 0;
}
