/* SPDX-License-Identifier: MIT */
#include "store/function.h"

#include "store/dumpfile.h"

bool function_next_line(const struct function *function, struct bytes *lines, struct line *ret_line)
{
        struct bytes rest = *lines, file;
        struct dump_line entry;

        if (!bytes_read(&rest, &entry, sizeof(entry)) || !bytes_take_string(&rest, &file))
                return false;

        *lines = rest;
        *ret_line = (struct line){
                .offset = entry.address - function->lines_base,
                .line = entry.line,
                .column = entry.discriminator,
                .file = (const char *)file.data,
        };
        return true;
}
