/* SPDX-License-Identifier: MIT */
/* Unsigned LEB128: seven bits in each byte, the lowest first. */
#pragma once

#include "base/buffer.h"

static inline void append_uleb(struct buffer *buffer, uint64_t value)
{
        uint8_t bytes[10];
        size_t size = 0;

        for (; value >= 0x80; value >>= 7)
                bytes[size++] = (uint8_t)(value | 0x80);
        bytes[size++] = (uint8_t)value;
        buffer_append(buffer, bytes, size);
}

static inline bool take_uleb(struct bytes *bytes, uint64_t *ret_value)
{
        uint8_t byte;

        *ret_value = 0;
        for (unsigned shift = 0; shift < 64 && bytes_read(bytes, &byte, 1); shift += 7) {
                *ret_value |= (uint64_t)(byte & 0x7f) << shift;
                if (!(byte & 0x80))
                        return true;
        }
        return false;
}
