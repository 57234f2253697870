/* SPDX-License-Identifier: MIT */
#include "disasm/name.h"

#include <ctype.h>

#include "base/text.h"

/* The JVM names a hidden class after its address, as in "Main$$Lambda$1/0x00007fae9c001000". */
static size_t skip_class_address(struct bytes name, size_t at)
{
        size_t digits = at + strlen("/0x"), end = digits + 16;

        if (end > name.size || memcmp(name.data + at, "/0x", digits - at) != 0)
                return at;
        for (size_t i = digits; i < end; i++)
                if (!isxdigit(name.data[i]))
                        return at;
        return end;
}

int name_compare_diffable(struct bytes a, struct bytes b)
{
        for (size_t i = 0, j = 0;; i++, j++) {
                i = skip_class_address(a, i);
                j = skip_class_address(b, j);
                if (i == a.size || j == b.size)
                        return (i < a.size) - (j < b.size);
                if (a.data[i] != b.data[j])
                        return a.data[i] - b.data[j];
        }
}

static bool continues_character(uint8_t byte)
{
        return (byte & 0xc0) == 0x80;
}

void name_append(struct buffer *buffer, struct bytes name, size_t limit, bool diffable)
{
        size_t end = min_u64(name.size, limit), done = 0;

        while (end > 0 && end < name.size && continues_character(name.data[end]))
                end--;
        for (size_t at = 0; diffable && at < end; at++) {
                size_t next = skip_class_address(name, at);

                if (next > at) {
                        text_append_escaped(buffer, (const char *)name.data + done, at - done);
                        done = next;
                        at = next - 1;
                }
        }
        if (done < end)
                text_append_escaped(buffer, (const char *)name.data + done, end - done);
        if (max_u64(done, end) < name.size)
                buffer_append(buffer, "...", 3);
}
