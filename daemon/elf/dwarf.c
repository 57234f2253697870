/* SPDX-License-Identifier: MIT */
#include "elf/dwarf.h"

#include <dwarf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define DWARF_VERSION 4
#define ARANGES_VERSION 2

#define UNIT_ABBREVIATION 1

#define APPEND_BYTES(buffer, ...)                                                                  \
        buffer_append(buffer, (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static void append_u16(struct buffer *buffer, uint16_t value)
{
        buffer_append(buffer, &value, sizeof(value));
}

static void append_address(struct buffer *buffer, uint8_t size, uint64_t value)
{
        if (size == sizeof(value))
                buffer_append(buffer, &value, sizeof(value));
        else
                buffer_append_u32(buffer, value);
}

static void append_uleb(struct buffer *buffer, uint64_t value)
{
        for (; value >= 0x80; value >>= 7)
                APPEND_BYTES(buffer, (uint8_t)(value | 0x80));
        APPEND_BYTES(buffer, (uint8_t)value);
}

static void append_sleb(struct buffer *buffer, int64_t value)
{
        for (; value < -0x40 || value >= 0x40; value >>= 7)
                APPEND_BYTES(buffer, (uint8_t)(value | 0x80));
        APPEND_BYTES(buffer, (uint8_t)(value & 0x7f));
}

/* An empty name would end the table of files. */
static void append_file_name(struct buffer *buffer, const char *name)
{
        if (!*name)
                name = "?";
        text_append_escaped(buffer, name, strlen(name));
        APPEND_BYTES(buffer, 0);
}

/* Returns where the length lies, for end_length(). */
static size_t begin_length(struct buffer *buffer)
{
        size_t start = buffer->size;

        buffer_append_u32(buffer, 0);
        return start;
}

static void end_length(struct buffer *buffer, size_t start)
{
        uint32_t length = (uint32_t)(buffer->size - start - sizeof(length));

        buffer_set(buffer, start, &length, sizeof(length));
}

/* A file is listed again each time the rows return to it, which takes no search. */
static bool changes_file(const struct line *rows, size_t i)
{
        return i == 0 || strcmp(rows[i].file, rows[i - 1].file) != 0;
}

static void append_line_header(struct buffer *line, const struct line *rows, size_t n_rows)
{
        append_u16(line, DWARF_VERSION);

        size_t start = begin_length(line);
        /* Instruction length, operations in each, is_stmt, line base and range, opcode base. */
        APPEND_BYTES(line, 1, 1, 1, 0, 1, 13);
        /* How many operands each standard opcode has. */
        APPEND_BYTES(line, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1);
        /* No directories. */
        APPEND_BYTES(line, 0);
        for (size_t i = 0; i < n_rows; i++) {
                if (changes_file(rows, i)) {
                        append_file_name(line, rows[i].file);
                        /* Directory, time and size. */
                        APPEND_BYTES(line, 0, 0, 0);
                }
        }
        APPEND_BYTES(line, 0);
        end_length(line, start);
}

static void append_operation(struct buffer *line, uint8_t opcode, uint64_t operand)
{
        APPEND_BYTES(line, opcode);
        append_uleb(line, operand);
}

static void append_line_program(const struct dwarf_lines *sections,
                                const struct placement *placement, const struct line *rows,
                                size_t n_rows)
{
        struct buffer *line = sections->line;
        struct line last = { .line = 1 };
        size_t start = begin_length(line), n_files = 0;

        append_line_header(line, rows, n_rows);
        APPEND_BYTES(line, 0, (uint8_t)(1 + sections->address_size), DW_LNE_set_address);
        append_address(line, sections->address_size, placement->offset);
        for (size_t i = 0; i < n_rows; last = rows[i++]) {
                const struct line *row = &rows[i];

                if (changes_file(rows, i))
                        append_operation(line, DW_LNS_set_file, ++n_files);
                if (row->column != last.column)
                        append_operation(line, DW_LNS_set_column, row->column);
                append_operation(line, DW_LNS_advance_pc, row->offset - last.offset);
                APPEND_BYTES(line, DW_LNS_advance_line);
                append_sleb(line, (int64_t)row->line - last.line);
                APPEND_BYTES(line, DW_LNS_copy);
        }
        append_operation(line, DW_LNS_advance_pc, placement->function.code.size - last.offset);
        APPEND_BYTES(line, 0, 1, DW_LNE_end_sequence);
        end_length(line, start);
}

static void append_abbreviations(struct buffer *abbrev)
{
        APPEND_BYTES(abbrev, UNIT_ABBREVIATION, DW_TAG_compile_unit, DW_CHILDREN_no);
        APPEND_BYTES(abbrev, DW_AT_name, DW_FORM_string);
        APPEND_BYTES(abbrev, DW_AT_stmt_list, DW_FORM_sec_offset);
        APPEND_BYTES(abbrev, DW_AT_low_pc, DW_FORM_addr);
        APPEND_BYTES(abbrev, DW_AT_high_pc, DW_FORM_udata);
        /* The end of the attributes, and of the table. */
        APPEND_BYTES(abbrev, 0, 0, 0);
}

/* Refers to the line program that is appended next. */
static void append_unit(const struct dwarf_lines *sections, const struct placement *placement,
                        const char *file)
{
        struct buffer *info = sections->info;
        size_t start = begin_length(info);

        append_u16(info, DWARF_VERSION);
        buffer_append_u32(info, 0); /* where the abbreviations are */
        APPEND_BYTES(info, sections->address_size, UNIT_ABBREVIATION);
        append_file_name(info, file);
        buffer_append_u32(info, sections->line->size);
        append_address(info, sections->address_size, placement->offset);
        append_uleb(info, placement->function.code.size);
        end_length(info, start);
}

/* Refers to the unit that is appended next. libdw finds units by these alone. */
static void append_range(const struct dwarf_lines *sections, const struct placement *placement)
{
        const uint64_t pairs[] = { placement->offset, placement->function.code.size, 0, 0 };
        struct buffer *aranges = sections->aranges;
        size_t start = begin_length(aranges);

        append_u16(aranges, ARANGES_VERSION);
        buffer_append_u32(aranges, sections->info->size);
        APPEND_BYTES(aranges, sections->address_size, 0);
        buffer_pad(aranges, (size_t)2 * sections->address_size);
        for (size_t i = 0; i < N_ELEMENTS(pairs); i++)
                append_address(aranges, sections->address_size, pairs[i]);
        end_length(aranges, start);
}

void dwarf_append_lines(const struct dwarf_lines *sections, const struct placement *placement)
{
        CLEANUP(freep) struct line *rows = NULL;
        size_t n_rows;

        exit_unless_allocated(function_sort_lines(&placement->function, &rows, &n_rows) == 0);
        if (n_rows == 0)
                return;

        if (sections->abbrev->size == 0)
                append_abbreviations(sections->abbrev);
        append_range(sections, placement);
        append_unit(sections, placement, rows[0].file);
        append_line_program(sections, placement, rows, n_rows);
}

/* `shift` is how much farther the code now lies from the table than a normal table assumes. */
static void append_frames(struct buffer *eh_frame, struct bytes table, uint32_t shift)
{
        struct {
                uint32_t cie_distance; /* 0 in a CIE */
                uint32_t code;
        } front;
        struct bytes entry;

        for (uint32_t length; bytes_read(&table, &length, sizeof(length)) &&
                              bytes_take(&table, length, &entry) &&
                              bytes_read(&entry, &front, sizeof(front));) {
                if (front.cie_distance != 0)
                        front.code += shift;
                buffer_append_u32(eh_frame, length);
                buffer_append(eh_frame, &front, sizeof(front));
                buffer_append(eh_frame, entry.data, entry.size);
        }
}

void dwarf_join_frames(struct buffer *eh_frame, uint64_t offset, struct placement *const *members,
                       size_t n_members)
{
        for (size_t i = 0; i < n_members; i++) {
                const struct function *function = &members[i]->function;
                uint64_t assumed = members[i]->offset + align_up(function->code.size, 8);

                append_frames(eh_frame, function->eh_frame,
                              (uint32_t)(assumed - (offset + eh_frame->size)));
        }
        buffer_append_u32(eh_frame, 0);
}
