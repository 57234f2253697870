/* SPDX-License-Identifier: MIT */
/* DWARF's numbers and strings, in this machine's byte order. */
#pragma once

#include "base/text.h"
#include "base/uleb.h"

#define DWARF_VERSION 4

#define APPEND_BYTES(buffer, ...)                                                                  \
        buffer_append(buffer, (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static inline void append_u16(struct buffer *buffer, uint16_t value)
{
        buffer_append(buffer, &value, sizeof(value));
}

static inline void append_address(struct buffer *buffer, uint8_t size, uint64_t value)
{
        if (size == sizeof(value))
                buffer_append(buffer, &value, sizeof(value));
        else
                buffer_append_u32(buffer, value);
}

static inline void append_sleb(struct buffer *buffer, int64_t value)
{
        for (; value < -0x40 || value >= 0x40; value >>= 7)
                APPEND_BYTES(buffer, (uint8_t)(value | 0x80));
        APPEND_BYTES(buffer, (uint8_t)(value & 0x7f));
}

/* An empty name would end the table of files, and a line break would put perf out of step. */
static inline void append_text(struct buffer *buffer, struct bytes text)
{
        if (text.size == 0)
                text = bytes_of_string("?");
        text_append_escaped(buffer, (const char *)text.data, text.size);
        APPEND_BYTES(buffer, 0);
}

/* Returns where the length lies, for end_length(). */
static inline size_t begin_length(struct buffer *buffer)
{
        size_t start = buffer->size;

        buffer_append_u32(buffer, 0);
        return start;
}

static inline void end_length(struct buffer *buffer, size_t start)
{
        uint32_t length = (uint32_t)(buffer->size - start - sizeof(length));

        buffer_set(buffer, start, &length, sizeof(length));
}
