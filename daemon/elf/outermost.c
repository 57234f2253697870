/* SPDX-License-Identifier: MIT */
#include "elf/outermost.h"

#include "base/alloc.h"

struct merge {
        const struct line *old;
        size_t n_old, taken;
        struct line *rows;
        size_t n_rows;
};

static void add_row(struct merge *merge, struct line row, uint64_t offset)
{
        row.offset = offset;
        merge->n_rows -= merge->n_rows > 0 && merge->rows[merge->n_rows - 1].offset == offset;
        XAPPEND(merge->rows, merge->n_rows, row);
}

static void copy_rows(struct merge *merge, uint64_t last)
{
        for (; merge->taken < merge->n_old && merge->old[merge->taken].offset <= last;
             merge->taken++)
                add_row(merge, merge->old[merge->taken], merge->old[merge->taken].offset);
}

static void replace_row(struct merge *merge, uint64_t offset, struct line row)
{
        copy_rows(merge, offset);
        add_row(merge, row, offset);
        add_row(merge, lines_find(merge->old, merge->n_old, offset + 1), offset + 1);
}

void outermost_apply(const struct rangemap *offsets, struct inlines *inlines, struct line **rows,
                     size_t *n_rows)
{
        struct merge merge = { *rows, .n_old = *n_rows };
        struct inline_range *ranges = NULL;
        size_t n_ranges = 0;

        for (size_t i = 0; i < inlines->n_ranges; i++) {
                struct inline_range rest = inlines->ranges[i];
                uint32_t call = rest.call;

                while (inlines->calls[call].caller != 0)
                        call = inlines->calls[call].caller;
                for (const struct range *it;
                     (it = rangemap_first_in(offsets, rest.start, rest.end));) {
                        uint32_t offset = (uint32_t)max_u64(it->start, rest.start);

                        if (rest.start < offset)
                                XAPPEND(ranges, n_ranges,
                                        (struct inline_range){ rest.start, offset, rest.call });
                        replace_row(&merge, offset, inlines_call_site(inlines, call));
                        rest.start = offset + 1;
                }
                if (rest.start < rest.end)
                        XAPPEND(ranges, n_ranges, rest);
        }
        copy_rows(&merge, UINT64_MAX);

        free(inlines->ranges);
        inlines->ranges = ranges;
        inlines->n_ranges = n_ranges;
        free(*rows);
        *rows = merge.rows;
        *n_rows = merge.n_rows;
}
