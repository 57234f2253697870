/* SPDX-License-Identifier: MIT */
#include "store/ehframe.h"

#include "base/cleanup.h"
#include "base/uleb.h"

/* DW_EH_PE_*: a format, and what the value is relative to. */
enum {
        PE_ABSPTR = 0x00,
        PE_ULEB128 = 0x01,
        PE_UDATA2 = 0x02,
        PE_UDATA4 = 0x03,
        PE_UDATA8 = 0x04,
        PE_SIGNED = 0x08,
        PE_FORMAT_MASK = 0x0f,
        PE_PCREL = 0x10,
        PE_DATAREL = 0x30,
        PE_ALIGNED = 0x50,
        PE_BASE_MASK = 0x70,
        PE_OMIT = 0xff,

        PE_NORMAL = PE_PCREL | PE_SIGNED | PE_UDATA4,
};

#define CFA_SET_LOC 0x01
#define AUGMENTATION_MAX 8
#define NOT_WRITTEN UINT32_MAX
#define MALFORMED "an entry is cut short or malformed"

struct cie {
        const uint8_t *start;
        struct bytes factors; /* the two alignments, and the return address's register */
        struct bytes program;
        char flags[AUGMENTATION_MAX]; /* the augmentations that have no data */
        uint32_t written_at;
        uint8_t version;
        uint8_t encoding;
        bool augmented;
};

struct rewrite {
        struct bytes raw;
        uint64_t raw_address;
        const struct function *function;
        struct buffer *table;
        struct cie *cies; /* by their start */
        size_t n_cies;
};

struct header {
        uint8_t version;
        uint8_t table_pointer_encoding;
        uint8_t count_encoding;
        uint8_t row_encoding;
        int32_t table_pointer;
        uint32_t count;
};

struct header_row {
        int32_t code;
        int32_t fde;
};

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
        return bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

static bool take_leb(struct bytes *bytes, bool is_signed, uint64_t *ret_value)
{
        size_t size = bytes->size;

        if (!take_uleb(bytes, ret_value))
                return false;
        if (is_signed)
                *ret_value = sign_extend(*ret_value, 7 * (unsigned)(size - bytes->size));
        return true;
}

static bool take_value(struct bytes *bytes, uint8_t encoding, uint64_t *ret_value)
{
        static const uint8_t sizes[PE_SIGNED] = {
                [PE_ABSPTR] = 8, [PE_UDATA2] = 2, [PE_UDATA4] = 4, [PE_UDATA8] = 8
        };
        unsigned format = encoding % PE_SIGNED, size = sizes[format];
        uint64_t value = 0;

        if (format == PE_ULEB128)
                return take_leb(bytes, encoding & PE_SIGNED, ret_value);
        if (size == 0 || !bytes_read(bytes, &value, size))
                return false;
        *ret_value = encoding & PE_SIGNED ? sign_extend(value, 8 * size) : value;
        return true;
}

static bool take_block(struct bytes *bytes, struct bytes *ret_block)
{
        uint64_t size;

        return take_leb(bytes, false, &size) && bytes_take(bytes, size, ret_block);
}

/* The terminator is an empty entry. */
static bool take_entry(struct bytes *bytes, struct bytes *ret_body)
{
        uint64_t size = 0;

        return bytes_read(bytes, &size, sizeof(uint32_t)) &&
               (size != UINT32_MAX || bytes_read(bytes, &size, sizeof(size))) &&
               bytes_take(bytes, size, ret_body);
}

/* Of a DW_CFA_* instruction: n for a LEB128 number, b for a block, or a size. NULL if unknown. */
static const char *operands_of(uint8_t opcode)
{
        static const char *const extended[0x40] = {
                [0x00] = "",   [0x02] = "1",  [0x03] = "2",  [0x04] = "4",  [0x05] = "nn",
                [0x06] = "n",  [0x07] = "n",  [0x08] = "n",  [0x09] = "nn", [0x0a] = "",
                [0x0b] = "",   [0x0c] = "nn", [0x0d] = "n",  [0x0e] = "n",  [0x0f] = "b",
                [0x10] = "nb", [0x11] = "nn", [0x12] = "nn", [0x13] = "n",  [0x14] = "nn",
                [0x15] = "nn", [0x16] = "nb", [0x2d] = "",   [0x2e] = "n",  [0x2f] = "nn",
        };

        /* The others have an operand in their low bits, and DW_CFA_offset has one more. */
        return opcode < 0x40 ? extended[opcode] : opcode >> 6 == 2 ? "n" : "";
}

static bool skip_operand(struct bytes *program, char kind)
{
        struct bytes block;
        uint64_t number;

        if (kind == 'n')
                return take_leb(program, false, &number);
        return kind == 'b' ? take_block(program, &block) : bytes_skip(program, kind - '0');
}

/* Checks that a program holds at any address, and drops its padding. */
static const char *trim_program(struct bytes *program)
{
        struct bytes rest = *program;

        program->size = 0;
        for (uint8_t opcode; bytes_read(&rest, &opcode, 1);) {
                const char *operands = operands_of(opcode);

                if (!operands)
                        return opcode == CFA_SET_LOC ? "DW_CFA_set_loc is not supported"
                                                     : "an instruction is unknown";
                for (; *operands; operands++)
                        if (!skip_operand(&rest, *operands))
                                return MALFORMED;
                if (opcode != 0)
                        program->size = (size_t)(rest.data - program->data);
        }
        return NULL;
}

/* Personality routines and their data serve exceptions alone, and are dropped. */
static const char *parse_augmentation(struct cie *cie, struct bytes letters, struct bytes data)
{
        size_t n_flags = 0;
        uint64_t personality;
        uint8_t encoding;

        for (char letter; bytes_read(&letters, &letter, 1);) {
                if (strchr("SBG", letter)) {
                        cie->flags[n_flags++] = letter;
                        continue;
                }
                if (!strchr("RPL", letter))
                        return "an augmentation is unknown";
                if (!bytes_read(&data, &encoding, 1))
                        return MALFORMED;
                if (letter == 'R')
                        cie->encoding = encoding;
                if (letter == 'P' && encoding != PE_OMIT &&
                    ((encoding & PE_BASE_MASK) == PE_ALIGNED ||
                     !take_value(&data, encoding, &personality)))
                        return MALFORMED;
        }
        return cie->encoding & ~(PE_PCREL | PE_FORMAT_MASK)
                       ? "addresses are neither absolute nor pc-relative"
                       : NULL;
}

static const char *parse_cie(struct rewrite *rewrite, const uint8_t *start, struct bytes body)
{
        struct cie cie = { .start = start, .written_at = NOT_WRITTEN, .encoding = PE_ABSPTR };
        struct bytes letters, data = { 0 };

        if (!bytes_read(&body, &cie.version, 1) || !bytes_take_string(&body, &letters))
                return MALFORMED;
        if (cie.version != 1 && cie.version != 3)
                return "a CIE's version is neither 1 nor 3";
        cie.augmented = letters.size > 0;
        if (cie.augmented && (letters.size > AUGMENTATION_MAX || letters.data[0] != 'z'))
                return "an augmentation is unknown";
        bytes_skip(&letters, cie.augmented);

        cie.factors = body;
        for (const char *kind = cie.version == 1 ? "nn1" : "nnn"; *kind; kind++)
                if (!skip_operand(&body, *kind))
                        return MALFORMED;
        cie.factors.size -= body.size;
        if (cie.augmented && !take_block(&body, &data))
                return MALFORMED;
        cie.program = body;

        const char *cause = parse_augmentation(&cie, letters, data);
        if (cause)
                return cause;
        return ARRAY_APPEND(rewrite->cies, rewrite->n_cies, cie) < 0 ? "out of memory" : NULL;
}

static void end_entry(struct buffer *table, size_t start, struct bytes program)
{
        buffer_append(table, program.data, program.size);
        buffer_pad(table, 8);
        buffer_set(table, start, &(uint32_t){ (uint32_t)(table->size - start - 4) }, 4);
}

static void append_cie(struct buffer *table, struct cie *cie)
{
        cie->written_at = (uint32_t)table->size;
        buffer_append_u32(table, 0);
        buffer_append_u32(table, 0);
        buffer_append(table, &cie->version, 1);
        buffer_append(table, "zR", 2);
        buffer_append(table, cie->flags, strlen(cie->flags) + 1);
        buffer_append(table, cie->factors.data, cie->factors.size);
        buffer_append(table, (uint8_t[]){ 1, PE_NORMAL }, 2);
        end_entry(table, cie->written_at, cie->program);
}

static const char *append_fde(struct rewrite *rewrite, struct cie *cie, uint64_t offset,
                              uint64_t size, struct bytes program)
{
        struct buffer *table = rewrite->table;
        const char *cause = trim_program(&program);

        if (!cause && cie->written_at == NOT_WRITTEN && !(cause = trim_program(&cie->program)))
                append_cie(table, cie);
        if (cause)
                return cause;

        size_t start = table->size;
        buffer_append_u32(table, 0);
        buffer_append_u32(table, table->size - cie->written_at);
        buffer_append_u32(table, offset - align_up(rewrite->function->code.size, 8) - table->size);
        buffer_append_u32(table, size);
        buffer_append(table, "", 1);
        end_entry(table, start, program);
        return table->size >= EH_FRAME_MAX ? "it takes 16 MiB or more" : NULL;
}

static int compare_cie(const void *start, const void *cie)
{
        return compare_u64(*(const uintptr_t *)start, (uintptr_t)((const struct cie *)cie)->start);
}

static const char *rewrite_fde(struct rewrite *rewrite, uintptr_t cie_start, struct bytes body)
{
        const struct function *function = rewrite->function;
        uint64_t here = rewrite->raw_address + (uint64_t)(body.data - rewrite->raw.data);
        uint64_t address, size;
        struct bytes augmentation;
        struct cie *cie = NULL;

        if (rewrite->cies)
                cie = bsearch(&cie_start, rewrite->cies, rewrite->n_cies, sizeof(*cie),
                              compare_cie);
        if (!cie)
                return "an FDE has no CIE before it";
        if (!take_value(&body, cie->encoding, &address) ||
            !take_value(&body, cie->encoding, &size) ||
            (cie->augmented && !take_block(&body, &augmentation)))
                return MALFORMED;

        uint64_t offset = address + (cie->encoding & PE_PCREL ? here : 0) - function->address;
        if (size == 0 || offset >= function->code.size || size > function->code.size - offset)
                return NULL;
        return append_fde(rewrite, cie, offset, size, body);
}

static const char *rewrite_entries(struct rewrite *rewrite)
{
        const char *cause = NULL;

        for (struct bytes rest = rewrite->raw, body; !cause && rest.size > 0;) {
                const uint8_t *start = rest.data;
                uint32_t cie_distance;

                if (!take_entry(&rest, &body))
                        return MALFORMED;
                if (body.size == 0)
                        break;

                uintptr_t here = (uintptr_t)body.data;
                if (!bytes_read(&body, &cie_distance, sizeof(cie_distance)))
                        return MALFORMED;
                cause = cie_distance == 0 ? parse_cie(rewrite, start, body)
                                          : rewrite_fde(rewrite, here - cie_distance, body);
        }
        return cause;
}

const char *eh_frame_normalize(struct bytes raw, uint64_t raw_address,
                               const struct function *function, struct buffer *table)
{
        struct rewrite rewrite = {
                .raw = raw, .raw_address = raw_address, .function = function, .table = table
        };
        const char *cause = rewrite_entries(&rewrite);

        free(rewrite.cies);
        if (cause)
                return cause;
        if (table->size == 0 && !table->failed)
                return "no FDE lies within the function";
        buffer_append_u32(table, 0);
        return table->failed ? "out of memory" : NULL;
}

/* Takes entries up to the next FDE. The row is relative to the header, at the end of `rest`. */
static bool take_row(struct bytes *rest, struct header_row *ret_row)
{
        struct bytes body;
        uint32_t words[2];

        for (uint32_t left = (uint32_t)rest->size; take_entry(rest, &body);
             left = (uint32_t)rest->size) {
                if (bytes_read(&body, words, sizeof(words)) && words[0] != 0) {
                        *ret_row = (struct header_row){ (int32_t)(words[1] + 8 - left),
                                                        (int32_t)-left };
                        return true;
                }
        }
        return false;
}

static uint32_t count_rows(struct bytes table)
{
        uint32_t count = 0;

        for (struct header_row row; take_row(&table, &row);)
                count++;
        return count;
}

size_t eh_frame_header_size(struct bytes table)
{
        return sizeof(struct header) + count_rows(table) * sizeof(struct header_row);
}

static int compare_rows(const void *left, const void *right)
{
        const struct header_row *a = left, *b = right;

        return (a->code > b->code) - (a->code < b->code);
}

void eh_frame_append_header(struct buffer *buffer, struct bytes table)
{
        struct header header = {
                .version = 1,
                .table_pointer_encoding = PE_NORMAL,
                .count_encoding = PE_UDATA4,
                .row_encoding = PE_DATAREL | PE_SIGNED | PE_UDATA4,
                .table_pointer = -(int32_t)(table.size + offsetof(struct header, table_pointer)),
                .count = count_rows(table),
        };
        CLEANUP(freep) struct header_row *rows = calloc(header.count + 1, sizeof(*rows));

        if (!rows) {
                buffer->failed = true;
                return;
        }
        for (size_t i = 0; take_row(&table, &rows[i]); i++)
                continue;
        qsort(rows, header.count, sizeof(*rows), compare_rows);

        buffer_append(buffer, &header, sizeof(header));
        buffer_append(buffer, rows, header.count * sizeof(*rows));
}
