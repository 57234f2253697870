/* SPDX-License-Identifier: MIT */
#include "disasm/print.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

/* Longer instructions, which are rare, push their text to the right. */
#define BYTES_COLUMN 10

static void print_loop(const struct loop *loop, FILE *file)
{
        fprintf(file,
                "; loop of %" PRIu32 " bytes: starts at %" PRIu64 " mod %d and %" PRIu64
                " mod %d; chunks spanned: %" PRIu64 " of %d bytes, %" PRIu64 " of %d\n",
                loop->size, loop->address % CHUNK_SMALL, CHUNK_SMALL, loop->address % CHUNK_LARGE,
                CHUNK_LARGE, loop_chunks(loop, CHUNK_SMALL), CHUNK_SMALL,
                loop_chunks(loop, CHUNK_LARGE), CHUNK_LARGE);
}

static void print_source(const struct line *source, FILE *file)
{
        CLEANUP(freep) char *name = allocated(text_escape(source->file));

        fprintf(file, "; %s:%" PRIu32 "\n", name, source->line);
}

static void print_instruction(const struct row *row, const struct isa_traits *traits, FILE *file)
{
        static const char *const remarks[] = {
                [JUMP_CLEAR] = "",
                [JUMP_CROSSES] = "  ; crosses a 32-byte boundary",
                [JUMP_ENDS_ON] = "  ; ends on a 32-byte boundary",
        };
        size_t column = min_u64(traits->longest, BYTES_COLUMN);

        fprintf(file, "0x%0*" PRIx64 " ", 2 * traits->pointer_size, row->address);
        for (size_t i = 0; i < row->bytes.size; i++)
                fprintf(file, " %02x", row->bytes.data[i]);
        fprintf(file, "%*s  %s%s\n", 3 * (int)(column - min_u64(column, row->bytes.size)), "",
                row->formatted.text, remarks[row->placement]);
}

static void print_boundary(const struct row *row, FILE *file)
{
        fprintf(file, "; %s %u-byte boundary",
                row->boundary == CHUNK_LARGE ? "================" : "----------------",
                row->boundary);
        if (row->bytes_past_boundary > 0)
                fprintf(file, ", after byte %zu of the above",
                        row->bytes.size - row->bytes_past_boundary);
        fputc('\n', file);
}

void rows_print(struct rows *rows, FILE *file)
{
        const struct isa_traits *traits = isa_traits(rows->formatter.listing->isa);

        for (struct row row; rows_next(rows, &row);) {
                if (row.starts_block)
                        fprintf(file, "L%zu:  ; offset 0x%" PRIx32 "\n", row.block,
                                row.instruction->offset);
                if (row.loop)
                        print_loop(row.loop, file);
                if (row.starts_source)
                        print_source(row.source, file);
                print_instruction(&row, traits, file);
                if (row.boundary)
                        print_boundary(&row, file);
        }
}
