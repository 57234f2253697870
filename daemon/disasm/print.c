/* SPDX-License-Identifier: MIT */
#include "disasm/print.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

/* Longer instructions, which are rare, push their text to the right. */
#define BYTES_COLUMN 10

#define SHARE_COLUMN 9

static struct share find_share(const struct shares *shares, uint32_t offset, uint32_t size)
{
        return shares ? shares->of(shares->userdata, offset, size) : (struct share){ 0 };
}

static void print_margin(const struct shares *shares, double share, FILE *file)
{
        if (share > 0)
                fprintf(file, "%*.2f%%  ", SHARE_COLUMN - 3, 100 * share);
        else if (shares)
                fprintf(file, "%*s", SHARE_COLUMN, "");
}

static void print_loop(const struct loop *loop, const struct shares *shares, FILE *file)
{
        struct share share = find_share(shares, loop->offset, loop->size);

        print_margin(shares, share.self, file);
        fprintf(file,
                "; loop of %" PRIu32 " bytes: starts at %" PRIu64 " mod %d and %" PRIu64
                " mod %d; chunks spanned: %" PRIu64 " of %d bytes, %" PRIu64 " of %d",
                loop->size, loop->address % CHUNK_SMALL, CHUNK_SMALL, loop->address % CHUNK_LARGE,
                CHUNK_LARGE, loop_chunks(loop, CHUNK_SMALL), CHUNK_SMALL,
                loop_chunks(loop, CHUNK_LARGE), CHUNK_LARGE);
        if (share.total > share.self)
                fprintf(file, "; %.2f%% with its calls", 100 * share.total);
        fputc('\n', file);
}

static void print_source(const struct line *source, FILE *file)
{
        CLEANUP(freep) char *name = allocated(text_escape(source ? source->file : ""));

        if (source && source->line > 0)
                fprintf(file, "; %s:%" PRIu32 "\n", name, source->line);
        else
                fputs("; no line\n", file);
}

static void print_inlined(const struct inlines *inlines, uint32_t call, const struct shares *shares,
                          FILE *file)
{
        for (; call != 0; call = inlines->calls[call].caller) {
                const struct inline_call *it = &inlines->calls[call];
                CLEANUP(freep) char *name = allocated(text_escape(inlines->strings[it->name]));
                CLEANUP(freep) char *path = allocated(text_escape(inlines->strings[it->file]));

                print_margin(shares, 0, file);
                fprintf(file, ";   in %s, inlined", name);
                if (it->line > 0 && *path)
                        fprintf(file, " at %s:%" PRIu32, path, it->line);
                fputc('\n', file);
        }
}

static void print_instruction(const struct row *row, const struct isa_traits *traits,
                              const struct shares *shares, FILE *file)
{
        static const char *const remarks[] = {
                [JUMP_CLEAR] = "",
                [JUMP_CROSSES] = "  ; crosses a 32-byte boundary",
                [JUMP_ENDS_ON] = "  ; ends on a 32-byte boundary",
        };
        size_t column = min_u64(traits->longest, BYTES_COLUMN);
        struct share share = find_share(shares, row->instruction->offset, row->instruction->size);

        print_margin(shares, share.self, file);
        fprintf(file, "0x%0*" PRIx64 " ", 2 * traits->pointer_size, row->address);
        for (size_t i = 0; i < row->bytes.size; i++)
                fprintf(file, " %02x", row->bytes.data[i]);
        fprintf(file, "%*s  %s", 3 * (int)(column - min_u64(column, row->bytes.size)), "",
                row->formatted.text);
        if (share.total > share.self)
                fprintf(file, "  ; %.2f%% under this %s", 100 * (share.total - share.self),
                        row->instruction->flow == FLOW_CALL ? "call" : "instruction");
        if (share.callee &&
            (!row->formatted.function || strcmp(share.callee, row->formatted.function) != 0))
                fprintf(file, ", in %s%s", share.callee,
                        share.has_other_callees ? " and others" : "");
        fprintf(file, "%s\n", remarks[row->placement]);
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

void rows_print(struct rows *rows, const struct shares *shares, FILE *file)
{
        const struct isa_traits *traits = isa_traits(rows->formatter.listing->isa);

        for (struct row row; rows_next(rows, &row);) {
                if (row.starts_block) {
                        print_margin(shares, 0, file);
                        fprintf(file, "L%zu:  ; offset 0x%" PRIx32 "\n", row.block,
                                row.instruction->offset);
                }
                if (row.loop)
                        print_loop(row.loop, shares, file);
                if (row.starts_source) {
                        print_margin(shares, 0, file);
                        print_source(row.source, file);
                        print_inlined(&rows->inlines, row.call, shares, file);
                }
                print_instruction(&row, traits, shares, file);
                if (row.boundary) {
                        print_margin(shares, 0, file);
                        print_boundary(&row, file);
                }
        }
}
