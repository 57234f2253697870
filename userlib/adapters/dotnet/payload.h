/* SPDX-License-Identifier: MIT */
/* Reading the runtime's events from the front. A function returns false if too little is left. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <uchar.h>

struct payload {
        const uint8_t *data;
        size_t size;
};

/* A view of code units, which need not be aligned. */
struct utf16 {
        const uint8_t *data;
        size_t length;
};

#define UTF16(literal) ((struct utf16){ (const uint8_t *)(literal), sizeof(literal) / 2 - 1 })

static inline bool payload_skip(struct payload *payload, uint64_t size)
{
        if (size > payload->size)
                return false;
        *payload = (struct payload){ payload->data + size, payload->size - size };
        return true;
}

static inline bool payload_take(struct payload *payload, uint64_t size, struct payload *ret)
{
        *ret = (struct payload){ payload->data, size };
        return payload_skip(payload, size);
}

static inline bool payload_read(struct payload *payload, void *value, size_t size)
{
        if (size > payload->size)
                return false;
        memcpy(value, payload->data, size);
        return payload_skip(payload, size);
}

static inline bool payload_take_string(struct payload *payload, struct utf16 *ret)
{
        char16_t unit;

        for (*ret = (struct utf16){ payload->data, 0 }; payload_read(payload, &unit, sizeof(unit));
             ret->length++)
                if (unit == 0)
                        return true;
        return false;
}

/* 0 past the end. */
static inline char16_t utf16_at(struct utf16 text, size_t index)
{
        char16_t unit = 0;

        if (index < text.length)
                memcpy(&unit, text.data + index * sizeof(unit), sizeof(unit));
        return unit;
}

/* Up to the first `end`, or all of it. */
static inline struct utf16 utf16_before(struct utf16 text, char16_t end)
{
        size_t length = 0;

        while (length < text.length && utf16_at(text, length) != end)
                length++;
        return (struct utf16){ text.data, length };
}

static inline bool utf16_equal(struct utf16 a, struct utf16 b)
{
        return a.length == b.length && memcmp(a.data, b.data, a.length * sizeof(char16_t)) == 0;
}
