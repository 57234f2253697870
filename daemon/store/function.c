/* SPDX-License-Identifier: MIT */
#include "store/function.h"

#include <stdlib.h>

#include "base/bisect.h"
#include "base/buffer.h"
#include "base/macro.h"

bool function_next_line(const struct function *function, struct bytes *lines, struct line *line)
{
        struct bytes rest = *lines, file;
        struct dump_line entry;

        if (!bytes_read(&rest, &entry, sizeof(entry)) || !bytes_take_string(&rest, &file))
                return false;

        /* The specification's mark for the file of the previous entry, which V8 uses. */
        bool same_file =
                file.size == 1 && file.data[0] == 0xff && lines->data != function->lines.data;

        *lines = rest;
        *line = (struct line){
                /* Erlang's first entry lies before the function, and holds for its start. */
                .offset = entry.address - min_u64(function->lines_base, entry.address),
                .line = entry.line,
                .column = entry.discriminator,
                .file = same_file ? line->file : (const char *)file.data,
        };
        return true;
}

static int compare_lines(const void *left, const void *right)
{
        const struct line *a = left, *b = right;

        return compare_u64(a->offset, b->offset) ?: compare_u64(a->position, b->position);
}

int function_sort_lines(const struct function *function, struct line **ret_lines, size_t *ret_count)
{
        struct bytes rest = function->lines;
        uint64_t previous = 0;
        bool sorted = true;

        *ret_lines = NULL;
        *ret_count = 0;
        for (struct line line = { 0 }; function_next_line(function, &rest, &line);) {
                if (line.offset >= function->code.size)
                        continue;
                line.position = *ret_count;
                if (ARRAY_APPEND(*ret_lines, *ret_count, line) < 0)
                        return -ENOMEM;
                sorted &= previous <= line.offset;
                previous = line.offset;
        }
        if (!sorted)
                ARRAY_SORT(*ret_lines, *ret_count, compare_lines);
        return 0;
}

struct line lines_find(const struct line *sorted, size_t count, uint64_t offset)
{
        size_t low = BISECT(i, count, sorted[i].offset <= offset);

        return low > 0 ? sorted[low - 1] : (struct line){ .file = "" };
}
