/* SPDX-License-Identifier: MIT */
#include "inflate.h"

#define CODE_BITS_MAX 15
#define LITERALS 288
#define DISTANCES 32
#define CODE_LENGTHS 19
#define END_OF_BLOCK 256
#define LAST_LENGTH 285
#define LAST_DISTANCE 29

enum block_type {
        STORED,
        FIXED,
        DYNAMIC
};

struct inflater {
        struct payload in;
        uint32_t bits;
        unsigned n_bits;
        bool failed; /* what is read from then on means nothing */
        uint8_t *out;
        size_t done, size;
};

/* A canonical Huffman code: how many codes have each length, and their symbols in order. */
struct code {
        uint16_t counts[CODE_BITS_MAX + 1];
        uint16_t symbols[LITERALS];
};

static unsigned take_bits(struct inflater *it, unsigned n)
{
        for (; it->n_bits < n; it->n_bits += 8) {
                uint8_t byte = 0;

                it->failed |= !payload_read(&it->in, &byte, 1);
                it->bits |= (uint32_t)byte << it->n_bits;
        }

        unsigned value = it->bits & ((1U << n) - 1);
        it->bits >>= n;
        it->n_bits -= n;
        return value;
}

static void make_code(struct inflater *it, struct code *code, const uint8_t *lengths, unsigned n)
{
        unsigned n_symbols = 0;
        int unused = 1;

        *code = (struct code){ 0 };
        for (unsigned length = 1; length <= CODE_BITS_MAX; length++) {
                for (unsigned symbol = 0; symbol < n; symbol++) {
                        if (lengths[symbol] == length) {
                                code->symbols[n_symbols++] = (uint16_t)symbol;
                                code->counts[length]++;
                        }
                }
                unused = 2 * unused - code->counts[length];
                it->failed |= unused < 0;
        }
}

static unsigned take_symbol(struct inflater *it, const struct code *code)
{
        unsigned rank = 0, shorter = 0; /* among the codes of this length and longer */

        for (unsigned length = 1; length <= CODE_BITS_MAX; length++) {
                rank = 2 * rank + take_bits(it, 1);
                if (rank < code->counts[length])
                        return code->symbols[shorter + rank];
                rank -= code->counts[length];
                shorter += code->counts[length];
        }
        it->failed = true;
        return 0;
}

/* Lengths and distances come in groups of symbols, each with one extra bit more than the last. */
static unsigned take_amount(struct inflater *it, unsigned symbol, unsigned group)
{
        if (symbol < group)
                return symbol;

        unsigned extra = symbol / group - 1;
        return ((group + symbol % group) << extra) + take_bits(it, extra);
}

static bool copy_match(struct inflater *it, unsigned symbol, const struct code *distances)
{
        if (symbol > LAST_LENGTH)
                return false;

        size_t length =
                symbol == LAST_LENGTH ? 258 : 3 + take_amount(it, symbol - END_OF_BLOCK - 1, 4);
        symbol = take_symbol(it, distances);
        if (symbol > LAST_DISTANCE)
                return false;

        size_t distance = 1 + take_amount(it, symbol, 2);
        if (distance > it->done || length > it->size - it->done)
                return false;
        for (; length > 0; length--, it->done++)
                it->out[it->done] = it->out[it->done - distance];
        return true;
}

/* `lengths` has those of the literals, and then those of the distances. */
static bool read_coded(struct inflater *it, const uint8_t *lengths, unsigned n_literals,
                       unsigned n_distances)
{
        struct code literals, distances;

        make_code(it, &literals, lengths, n_literals);
        make_code(it, &distances, lengths + n_literals, n_distances);
        while (!it->failed) {
                unsigned symbol = take_symbol(it, &literals);

                if (symbol == END_OF_BLOCK)
                        return true;
                if (symbol < END_OF_BLOCK && it->done < it->size)
                        it->out[it->done++] = (uint8_t)symbol;
                else if (symbol < END_OF_BLOCK || !copy_match(it, symbol, &distances))
                        break;
        }
        return false;
}

static bool read_stored(struct inflater *it)
{
        take_bits(it, it->n_bits);

        unsigned size = take_bits(it, 16);
        if ((size ^ take_bits(it, 16)) != 0xffff || size > it->size - it->done ||
            !payload_read(&it->in, it->out + it->done, size))
                return false;
        it->done += size;
        return true;
}

static bool read_fixed(struct inflater *it)
{
        uint8_t lengths[LITERALS + DISTANCES];

        memset(lengths, 8, LITERALS);
        memset(lengths + 144, 9, 256 - 144);
        memset(lengths + 256, 7, 280 - 256);
        memset(lengths + LITERALS, 5, DISTANCES);
        return read_coded(it, lengths, LITERALS, DISTANCES);
}

static bool read_dynamic(struct inflater *it)
{
        static const uint8_t order[CODE_LENGTHS] = { 16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                     11, 4,  12, 3, 13, 2, 14, 1, 15 };
        uint8_t lengths[LITERALS + DISTANCES] = { 0 };
        unsigned n_literals = 257 + take_bits(it, 5);
        unsigned n_distances = 1 + take_bits(it, 5);
        unsigned n_lengths = 4 + take_bits(it, 4);
        struct code code;

        for (unsigned i = 0; i < n_lengths; i++)
                lengths[order[i]] = (uint8_t)take_bits(it, 3);
        make_code(it, &code, lengths, CODE_LENGTHS);

        for (unsigned i = 0, repeat; i < n_literals + n_distances; i += repeat) {
                unsigned symbol = take_symbol(it, &code), length = 0;

                if (symbol < 16) {
                        length = symbol;
                        repeat = 1;
                } else if (symbol == 16) {
                        if (i == 0)
                                return false;
                        length = lengths[i - 1];
                        repeat = 3 + take_bits(it, 2);
                } else {
                        repeat = symbol == 17 ? 3 + take_bits(it, 3) : 11 + take_bits(it, 7);
                }
                if (repeat > n_literals + n_distances - i)
                        return false;
                memset(lengths + i, (int)length, repeat);
        }
        return read_coded(it, lengths, n_literals, n_distances);
}

bool inflate_exactly(struct payload stream, uint8_t *out, size_t size)
{
        struct inflater it = { .in = stream, .size = size };

        it.out = out;
        for (bool last = false; !last;) {
                last = take_bits(&it, 1);

                unsigned type = take_bits(&it, 2);
                bool valid = (type == STORED && read_stored(&it)) ||
                             (type == FIXED && read_fixed(&it)) ||
                             (type == DYNAMIC && read_dynamic(&it));
                if (!valid || it.failed)
                        return false;
        }
        return it.done == size;
}
