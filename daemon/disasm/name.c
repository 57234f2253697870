/* SPDX-License-Identifier: MIT */
#include "disasm/name.h"

#include <ctype.h>

#include "base/text.h"

static bool has_before(struct bytes name, size_t at, const char *text)
{
        return at >= strlen(text) && memcmp(name.data + at - strlen(text), text, strlen(text)) == 0;
}

/* Past `prefix` and at least `least` digits, if those are at `at`. */
static size_t skip_number(struct bytes name, size_t at, const char *prefix, int (*is_digit)(int),
                          size_t least)
{
        size_t digits = at + strlen(prefix), end = digits;

        if (digits > name.size || !has_before(name, digits, prefix))
                return at;
        while (end < name.size && is_digit(name.data[end]))
                end++;
        return end - digits >= least ? end : at;
}

/*
 * The JVM names a hidden class after its address, as in "Main$$Lambda$1/0x00007fae9c001000", and
 * up to release 17 numbers lambdas as they are reached. Release 11 has a hash for the address, as
 * in "LambdaForm$MH.5592464", and ends the name of an adapter with "@" and its address.
 */
static size_t skip_class_address(struct bytes name, size_t at)
{
        size_t end = at;

        if (at == name.size || !strchr("$./@", name.data[at]))
                return at;
        if (has_before(name, at, "$$Lambda"))
                end = skip_number(name, at, "$", isdigit, 1);
        if (end > at || has_before(name, at, "LambdaForm$MH") ||
            has_before(name, at, "LambdaForm$DMH") || has_before(name, at, "LambdaForm$BMH"))
                end = skip_number(name, end, ".", isdigit, 1);
        return skip_number(name, skip_number(name, end, "/0x", isxdigit, 16), "@0x", isxdigit, 16);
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
