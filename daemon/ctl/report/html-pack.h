/* SPDX-License-Identifier: MIT */
/*
 * The page's data is in sections: compressed runs of LEB128 numbers and counted strings, which
 * page/data.js reads. As base64, no name in them can be taken for markup.
 */
#pragma once

#include <stdio.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/uleb.h"

static inline void pack_signed(struct buffer *part, int64_t value)
{
        append_uleb(part, value < 0 ? 2 * ~(uint64_t)value + 1 : 2 * (uint64_t)value);
}

void pack_bytes(struct buffer *part, struct bytes bytes);

/* Cuts a text that is too long for anybody to read. */
void pack_text(struct buffer *part, const char *text);

/* The same for what is not yet safe text. */
void pack_unsafe(struct buffer *part, struct bytes text);

/* A zeroed one is empty. It must not be moved. */
struct section {
        struct buffer part; /* what is yet to be compressed */
        struct buffer packed;
        z_stream stream;
};

void section_deinit(struct section *section);

/* Moves `part` to `packed`. Each part gets codes of its own, so it should hold one kind of thing.
 */
void section_flush(struct section *section);

/* As a part, one uint32_t member of each of an array's elements. */
#define SECTION_COLUMN(section, array, count, member)                                              \
        do {                                                                                       \
                for (size_t i_ = 0; i_ < (count); i_++)                                            \
                        append_uleb(&(section)->part, (array)[i_].member);                         \
                section_flush(section);                                                            \
        } while (0)

/* Ends it, and prints it as an element. */
void section_print(struct section *section, const char *id, FILE *out);

void print_base64(struct bytes bytes, FILE *out);
