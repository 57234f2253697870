/* SPDX-License-Identifier: MIT */
#include "disasm/rows.h"

#include "base/alloc.h"

struct rows rows_make(const struct listing *listing, const struct symbols *symbols, uint64_t time,
                      bool diffable)
{
        struct rows rows = { .formatter = formatter_make(listing, symbols, time, diffable) };

        int r = function_sort_lines(&listing->function, &rows.lines, &rows.n_lines)
                        ?: inlines_init(&rows.inlines, &listing->function);
        exit_unless_allocated(r == 0);
        return rows;
}

void rows_deinit(struct rows *rows)
{
        formatter_deinit(&rows->formatter);
        inlines_deinit(&rows->inlines);
        free(STEAL(rows->lines));
}

static void find_source(struct rows *rows, struct row *row)
{
        const struct line *previous = rows->next_line ? &rows->lines[rows->next_line - 1] : NULL;
        const struct instruction *instruction = row->instruction;
        /* A call goes by its last byte, as in a call chain: a runtime may vouch for no other. */
        uint64_t offset =
                instruction->offset + (instruction->flow == FLOW_CALL ? instruction->size - 1U : 0);

        row->source = previous;
        while (rows->next_line < rows->n_lines && rows->lines[rows->next_line].offset <= offset)
                row->source = &rows->lines[rows->next_line++];
        row->starts_source =
                row->source != previous && (!previous || previous->line != row->source->line ||
                                            strcmp(previous->file, row->source->file) != 0);
        row->call = inlines_find(&rows->inlines, offset);
        row->starts_source |= row->call != rows->last_call;
        rows->last_call = row->call;
}

static void find_boundary(struct row *row)
{
        uint64_t end = row->address + row->bytes.size;
        unsigned past = end % CHUNK_SMALL;
        enum flow flow = row->instruction->flow;

        if (past >= row->bytes.size)
                return;
        row->boundary = (end - past) % CHUNK_LARGE == 0 ? CHUNK_LARGE : CHUNK_SMALL;
        row->bytes_past_boundary = past;
        if (flow == FLOW_JUMP || flow == FLOW_BRANCH || flow == FLOW_CALL)
                row->placement = past > 0 ? JUMP_CROSSES : JUMP_ENDS_ON;
}

bool rows_next(struct rows *rows, struct row *ret_row)
{
        const struct listing *listing = rows->formatter.listing;

        if (rows->next_instruction == listing->n_instructions)
                return false;

        const struct instruction *instruction = &listing->instructions[rows->next_instruction++];
        struct row row = {
                .instruction = instruction,
                .address = listing->address + instruction->offset,
                .bytes = { listing->function.code.data + instruction->offset, instruction->size },
                .formatted = formatter_next(&rows->formatter, instruction),
                .starts_block = rows->next_block < listing->n_blocks &&
                                listing->blocks[rows->next_block].offset == instruction->offset,
        };

        rows->next_block += row.starts_block;
        row.block = rows->next_block - 1;
        if (rows->next_loop < listing->n_loops &&
            listing->loops[rows->next_loop].offset == instruction->offset)
                row.loop = &listing->loops[rows->next_loop++];
        find_source(rows, &row);
        find_boundary(&row);
        *ret_row = row;
        return true;
}
