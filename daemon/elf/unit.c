/* SPDX-License-Identifier: MIT */
#include "elf/unit.h"

#include <dwarf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "elf/encode.h"

/* A range counts for each call that it lies in, so a table can stand for far more than its size. */
#define PIECES_MAX (1U << 22)

enum abbreviation {
        ABBREVIATION_UNIT = 1,
        ABBREVIATION_FUNCTION,
        ABBREVIATION_ORIGIN,
        ABBREVIATION_CALL,
};

/* Code of a call, with that of the calls within it. */
struct piece {
        uint32_t start, end;
        uint32_t next; /* of the same call, or 0 */
};

struct node {
        uint32_t first_piece, last_piece;
        uint32_t child, sibling;
};

struct tree {
        const struct dwarf_sections *sections;
        const struct unit *unit;
        struct node *nodes; /* by call */
        struct piece *pieces;
        size_t n_pieces;
        uint32_t *origins; /* by string: where in the unit the function of that name is */
};

static void tree_deinit(struct tree *tree)
{
        free(tree->nodes);
        free(tree->pieces);
        free(tree->origins);
}

/* Without a linkage name, addr2line takes the ELF symbol's for the innermost function. */
static void append_abbreviations(struct buffer *abbrev)
{
        APPEND_BYTES(abbrev, ABBREVIATION_UNIT, DW_TAG_compile_unit, DW_CHILDREN_yes);
        APPEND_BYTES(abbrev, DW_AT_name, DW_FORM_string, DW_AT_stmt_list, DW_FORM_sec_offset);
        APPEND_BYTES(abbrev, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_udata, 0, 0);

        APPEND_BYTES(abbrev, ABBREVIATION_FUNCTION, DW_TAG_subprogram, DW_CHILDREN_yes);
        APPEND_BYTES(abbrev, DW_AT_name, DW_FORM_strp, DW_AT_linkage_name, DW_FORM_strp);
        APPEND_BYTES(abbrev, DW_AT_decl_column, DW_FORM_data4);
        APPEND_BYTES(abbrev, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_udata, 0, 0);

        APPEND_BYTES(abbrev, ABBREVIATION_ORIGIN, DW_TAG_subprogram, DW_CHILDREN_no);
        APPEND_BYTES(abbrev, DW_AT_name, DW_FORM_strp, DW_AT_linkage_name, DW_FORM_strp);
        APPEND_BYTES(abbrev, DW_AT_decl_column, DW_FORM_data4);
        APPEND_BYTES(abbrev, DW_AT_inline, DW_FORM_data1, 0, 0);

        APPEND_BYTES(abbrev, ABBREVIATION_CALL, DW_TAG_inlined_subroutine, DW_CHILDREN_yes);
        APPEND_BYTES(abbrev, DW_AT_abstract_origin, DW_FORM_ref4, DW_AT_ranges, DW_FORM_sec_offset);
        APPEND_BYTES(abbrev, DW_AT_call_file, DW_FORM_udata, DW_AT_call_line, DW_FORM_udata);
        APPEND_BYTES(abbrev, DW_AT_call_column, DW_FORM_udata, DW_AT_entry_pc, DW_FORM_addr, 0, 0);

        APPEND_BYTES(abbrev, 0);
}

static void add_piece(struct tree *tree, uint32_t call, const struct inline_range *range)
{
        struct node *node = &tree->nodes[call];
        uint32_t last = node->last_piece;

        if (last != 0 && tree->pieces[last].end == range->start) {
                tree->pieces[last].end = range->end;
                return;
        }
        node->last_piece = (uint32_t)tree->n_pieces;
        *(last != 0 ? &tree->pieces[last].next : &node->first_piece) = node->last_piece;
        XAPPEND(tree->pieces, tree->n_pieces, (struct piece){ range->start, range->end, 0 });
}

/* Calls without code are left out. */
static void grow(struct tree *tree)
{
        const struct inlines *inlines = tree->unit->inlines;

        XAPPEND(tree->pieces, tree->n_pieces, (struct piece){ 0 });
        for (size_t i = 0; i < inlines->n_ranges && tree->n_pieces < PIECES_MAX; i++)
                for (uint32_t call = inlines->ranges[i].call; call != 0;
                     call = inlines->calls[call].caller)
                        add_piece(tree, call, &inlines->ranges[i]);

        for (uint32_t call = (uint32_t)inlines->n_calls; call != 0; call--) {
                struct node *caller = &tree->nodes[inlines->calls[call].caller];

                if (tree->nodes[call].first_piece != 0) {
                        tree->nodes[call].sibling = caller->child;
                        caller->child = call;
                }
        }
}

/* Functions that are inlined into each other may begin at one address, so their columns differ too.
 */
static void begin_function(const struct tree *tree, enum abbreviation abbreviation,
                           struct bytes name)
{
        const struct dwarf_sections *sections = tree->sections;
        uint64_t column = 1 + (bytes_hash(name) + tree->unit->placement->column) % INT32_MAX;

        APPEND_BYTES(sections->info, (uint8_t)abbreviation);
        buffer_append_u32(sections->info, sections->str->size);
        buffer_append_u32(sections->info, sections->str->size);
        buffer_append_u32(sections->info, column);
        append_text(sections->str, name);
}

static void append_origins(struct tree *tree, size_t unit_start)
{
        const struct inlines *inlines = tree->unit->inlines;
        struct buffer *info = tree->sections->info;

        for (size_t call = 1; call <= inlines->n_calls; call++) {
                uint32_t name = inlines->calls[call].name;

                if (tree->nodes[call].first_piece == 0 || tree->origins[name] != 0)
                        continue;
                tree->origins[name] = (uint32_t)(info->size - unit_start);
                begin_function(tree, ABBREVIATION_ORIGIN, bytes_of_string(inlines->strings[name]));
                APPEND_BYTES(info, DW_INL_inlined);
        }
}

/* They count from the unit's first address. */
static void append_pieces(const struct tree *tree, uint32_t piece)
{
        const struct dwarf_sections *sections = tree->sections;

        for (; piece != 0; piece = tree->pieces[piece].next) {
                append_address(sections->ranges, sections->address_size, tree->pieces[piece].start);
                append_address(sections->ranges, sections->address_size, tree->pieces[piece].end);
        }
        append_address(sections->ranges, sections->address_size, 0);
        append_address(sections->ranges, sections->address_size, 0);
}

static void append_calls(const struct tree *tree, uint32_t caller)
{
        const struct placement *placement = tree->unit->placement;
        struct buffer *info = tree->sections->info;

        for (uint32_t at = tree->nodes[caller].child; at != 0; at = tree->nodes[at].sibling) {
                const struct inline_call *call = &tree->unit->inlines->calls[at];

                APPEND_BYTES(info, ABBREVIATION_CALL);
                buffer_append_u32(info, tree->origins[call->name]);
                buffer_append_u32(info, tree->sections->ranges->size);
                append_uleb(info, tree->unit->file_numbers[call->file]);
                append_uleb(info, call->line);
                append_uleb(info, placement->column);
                append_address(info, tree->sections->address_size,
                               placement->offset + tree->pieces[tree->nodes[at].first_piece].start);
                append_pieces(tree, tree->nodes[at].first_piece);
                append_calls(tree, at);
        }
        APPEND_BYTES(info, 0);
}

static void append_extent(const struct dwarf_sections *sections, const struct placement *placement)
{
        append_address(sections->info, sections->address_size, placement->offset);
        append_uleb(sections->info, placement->function.code.size);
}

void unit_append(const struct dwarf_sections *sections, const struct unit *unit)
{
        CLEANUP(tree_deinit)
        struct tree tree = {
                .sections = sections,
                .unit = unit,
                .nodes = xcalloc(unit->inlines->n_calls + 1, sizeof(*tree.nodes)),
                .origins = xcalloc(unit->inlines->n_strings, sizeof(*tree.origins)),
        };
        struct buffer *info = sections->info;
        size_t start = begin_length(info);

        if (sections->abbrev->size == 0)
                append_abbreviations(sections->abbrev);
        append_u16(info, DWARF_VERSION);
        buffer_append_u32(info, 0); /* where the abbreviations are */
        APPEND_BYTES(info, sections->address_size, ABBREVIATION_UNIT);
        append_text(info, bytes_of_string(unit->name));
        buffer_append_u32(info, sections->line->size);
        append_extent(sections, unit->placement);

        grow(&tree);
        append_origins(&tree, start);
        /* perf takes it for one more inlined frame unless it has the very name of the symbol. */
        begin_function(&tree, ABBREVIATION_FUNCTION, unit->placement->function.name);
        append_extent(sections, unit->placement);
        append_calls(&tree, 0);
        APPEND_BYTES(info, 0);
        end_length(info, start);
}
