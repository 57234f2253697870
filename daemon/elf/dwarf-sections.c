/* SPDX-License-Identifier: MIT */
#include "elf/dwarf-sections.h"

#include <dwarf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "elf/encode.h"
#include "elf/outermost.h"

#define ARANGES_VERSION 2

/* What addr2line says of code without lines. */
#define NO_FILE "??"

/* A file is listed again each time the rows return to it, which takes no search. */
static bool changes_file(const struct line *rows, size_t i)
{
        return i == 0 || strcmp(rows[i].file, rows[i - 1].file) != 0;
}

static void append_file(struct buffer *files, const char *name)
{
        append_text(files, bytes_of_string(name));
        /* Directory, time and size. */
        APPEND_BYTES(files, 0, 0, 0);
}

/* The first entries of the table of files. */
struct call_files {
        struct buffer entries;
        uint32_t count;
        uint32_t *numbers; /* by string */
};

static struct call_files call_files_make(const struct inlines *inlines)
{
        struct call_files files = { .numbers = xcalloc(inlines->n_strings, sizeof(uint32_t)) };

        for (size_t call = 1; call <= inlines->n_calls; call++) {
                uint32_t file = inlines->calls[call].file;

                if (files.numbers[file] == 0) {
                        files.numbers[file] = ++files.count;
                        append_file(&files.entries, inlines->strings[file]);
                }
        }
        exit_unless_allocated(!files.entries.failed);
        return files;
}

static void call_files_deinit(struct call_files *files)
{
        buffer_deinit(&files->entries);
        free(files->numbers);
}

static void append_line_header(struct buffer *line, const struct call_files *files,
                               const struct line *rows, size_t n_rows)
{
        append_u16(line, DWARF_VERSION);

        size_t start = begin_length(line);
        /* Instruction length, operations in each, is_stmt, line base and range, opcode base. */
        APPEND_BYTES(line, 1, 1, 1, 0, 1, 13);
        /* How many operands each standard opcode has. */
        APPEND_BYTES(line, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1);
        /* No directories. */
        APPEND_BYTES(line, 0);
        buffer_append(line, files->entries.data, files->entries.size);
        for (size_t i = 0; i < n_rows; i++)
                if (changes_file(rows, i))
                        append_file(line, rows[i].file);
        APPEND_BYTES(line, 0);
        end_length(line, start);
}

static void append_operation(struct buffer *line, uint8_t opcode, uint64_t operand)
{
        APPEND_BYTES(line, opcode);
        append_uleb(line, operand);
}

static void append_line_program(const struct dwarf_sections *sections,
                                const struct placement *placement, const struct call_files *files,
                                const struct line *rows, size_t n_rows)
{
        struct buffer *line = sections->line;
        struct line last = { .line = 1 };
        size_t start = begin_length(line), n_files = files->count;

        append_line_header(line, files, rows, n_rows);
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

/* Refers to the unit that is appended next. libdw finds units by these alone. */
static void append_range(const struct dwarf_sections *sections, const struct placement *placement)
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

/* Every byte needs one, so those before the first line get a row too. */
static void set_columns(uint16_t column, struct line **rows, size_t *n_rows)
{
        if (*n_rows == 0 || (*rows)[0].offset > 0) {
                XAPPEND(*rows, *n_rows, (struct line){ 0 });
                memmove(*rows + 1, *rows, (*n_rows - 1) * sizeof(**rows));
                (*rows)[0] = (struct line){ .file = NO_FILE };
        }
        for (size_t i = 0; i < *n_rows; i++)
                (*rows)[i].column = (*rows)[i].column ?: column;
}

void dwarf_append_function(const struct dwarf_sections *sections, const struct placement *placement)
{
        CLEANUP(freep) struct line *rows = NULL;
        CLEANUP(inlines_deinit) struct inlines inlines = { 0 };
        size_t n_rows;

        exit_unless_allocated(function_sort_lines(&placement->function, &rows, &n_rows) == 0 &&
                              inlines_init(&inlines, &placement->function) == 0);
        if (placement->outermost)
                outermost_apply(placement->outermost, &inlines, &rows, &n_rows);

        const char *name = n_rows > 0 ? rows[0].file : NO_FILE;
        set_columns(placement->column, &rows, &n_rows);

        CLEANUP(call_files_deinit) struct call_files files = call_files_make(&inlines);
        append_range(sections, placement);
        unit_append(sections, &(struct unit){ placement, name, &inlines, files.numbers });
        append_line_program(sections, placement, &files, rows, n_rows);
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
