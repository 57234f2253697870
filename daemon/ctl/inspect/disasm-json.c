/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/disasm-json.h"

#include "base/text.h"

static void output_label(const char *key, size_t block, struct output *output)
{
        output_text(output, key, NULL, TEXT_PRINT(24, "L%zu", block));
}

static void output_loop(const struct loop *loop, struct output *output)
{
        output_begin_row(output);
        output_label("block", loop->block, output);
        output_address(output, "address", NULL, loop->address);
        output_count(output, "offset", NULL, loop->offset);
        output_count(output, "size", NULL, loop->size);
        output_count(output, "start_mod_32", NULL, loop->address % CHUNK_SMALL);
        output_count(output, "start_mod_64", NULL, loop->address % CHUNK_LARGE);
        output_count(output, "chunks_32", NULL, loop_chunks(loop, CHUNK_SMALL));
        output_count(output, "chunks_64", NULL, loop_chunks(loop, CHUNK_LARGE));
        output_end(output);
}

static void output_place(const struct row *row, struct output *output)
{
        static const char *const placements[] = {
                [JUMP_CROSSES] = "crosses",
                [JUMP_ENDS_ON] = "ends",
        };
        const struct instruction *instruction = row->instruction;
        char hex[2 * UINT8_MAX + 1] = "";

        for (size_t i = 0; i < row->bytes.size; i++)
                snprintf(hex + 2 * i, 3, "%02x", row->bytes.data[i]);

        output_address(output, "address", NULL, row->address);
        output_count(output, "offset", NULL, instruction->offset);
        output_text(output, "bytes", NULL, hex);
        OUTPUT_IF(instruction->has_target && instruction->read_size == 0, output_address, output,
                  "target", NULL, instruction->target);
        output_text(output, "jump_boundary", NULL, placements[row->placement]);
        output_text(output, "file", NULL, row->source ? row->source->file : NULL);
        OUTPUT_IF(row->source, output_count, output, "line", NULL, row->source->line);
}

int disasm_output_rows(struct rows *rows, struct output *output)
{
        static const char *const kinds[] = {
                [FLOW_NEXT] = "plain", [FLOW_CALL] = "call", [FLOW_BRANCH] = "branch",
                [FLOW_JUMP] = "jump",  [FLOW_TRAP] = "trap", [FLOW_DATA] = "data",
        };
        const struct listing *listing = rows->formatter.listing;
        struct row row;
        int r;

        if (!rows->formatter.diffable) {
                output_begin_table(output, "loops");
                for (size_t i = 0; i < listing->n_loops; i++)
                        output_loop(&listing->loops[i], output);
                output_end(output);
        }

        output_begin_table(output, "instructions");
        while ((r = rows_next(rows, &row)) > 0) {
                output_begin_row(output);
                output_label("block", row.block, output);
                output_text(output, "kind", NULL, kinds[row.instruction->flow]);
                output_text(output, "text", NULL, row.formatted.text);
                output_text(output, "function", NULL, row.formatted.function);
                if (!rows->formatter.diffable)
                        output_place(&row, output);
                output_end(output);
        }
        output_end(output);
        return r;
}
