/* SPDX-License-Identifier: MIT */
#include "inlines.h"

#define RECENT_BITS 7

_Static_assert(JITDUMP_INLINES_MAX == WIRE_INLINES_MAX &&
                       JITDUMP_INLINE_DEPTH_MAX == WIRE_INLINE_DEPTH_MAX,
               "the header states the protocol's limits");

static const char no_file[] = "";

/* Numbers strings. A pointer that comes again mostly keeps its number, with no allocation. */
struct strings {
        const char *recent[1U << RECENT_BITS];
        uint32_t numbers[1U << RECENT_BITS];
        uint32_t count;
};

static uint32_t number(struct strings *strings, const char *string)
{
        uint64_t slot = (uintptr_t)string * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_BITS);

        if (strings->recent[slot] != string) {
                strings->recent[slot] = string;
                strings->numbers[slot] = strings->count++;
        }
        return strings->numbers[slot];
}

/* Counts their bytes, and puts them unless `record` is NULL. */
static uint64_t put_strings(struct record *record, const struct jitdump_code *code)
{
        struct strings strings = { 0 };
        uint64_t total = 0;

        for (size_t i = 0; i < 2 * code->n_inlines; i++) {
                const struct jitdump_inline *call = &code->inlines[i / 2];
                const char *string = i % 2 == 0 ? call->name : call->call_file ?: no_file;
                uint32_t next = strings.count;

                if (number(&strings, string) != next)
                        continue;

                size_t size = strnlen(string, JITDUMP_NAME_MAX + 1) + 1;
                if (size > JITDUMP_NAME_MAX + 1)
                        return UINT64_MAX;
                if (record)
                        record_put(record, string, size);
                total += size;
        }
        return total;
}

/* The same for the ranges. Lines that are in order need one only where the call changes. */
static size_t put_ranges(struct record *record, const struct jitdump_code *code)
{
        const struct jitdump_line *lines = code->lines;
        bool in_order = true;
        size_t count = 0;

        for (size_t i = 1; i < code->n_lines; i++)
                in_order &= lines[i - 1].offset <= lines[i].offset;
        for (size_t i = 0; i < code->n_lines; i++) {
                struct wire_inline_range range = { lines[i].offset, lines[i].inlined };

                if (in_order && range.call == (i > 0 ? lines[i - 1].inlined : 0))
                        continue;
                if (record)
                        record_put(record, &range, sizeof(range));
                count++;
        }
        return count;
}

int inlines_measure(const struct jitdump_code *code, size_t *ret_size)
{
        *ret_size = 0;
        if (code->n_inlines == 0)
                return 0;
        if (!code->inlines)
                return -EINVAL;
        if (code->n_inlines > JITDUMP_INLINES_MAX)
                return -EMSGSIZE;

        for (uint32_t i = 0; i < code->n_inlines; i++) {
                const struct jitdump_inline *call = &code->inlines[i];

                if (!call->name || !*call->name || call->caller > i)
                        return -EINVAL;
                for (unsigned depth = 1; call->caller != 0; call = &code->inlines[call->caller - 1])
                        if (++depth > JITDUMP_INLINE_DEPTH_MAX)
                                return -EMSGSIZE;
        }

        uint64_t strings_size = put_strings(NULL, code);
        if (strings_size > JITDUMP_FUNCTION_MAX)
                return -EMSGSIZE;
        *ret_size = sizeof(struct wire_inlines) + code->n_inlines * sizeof(struct wire_inline) +
                    put_ranges(NULL, code) * sizeof(struct wire_inline_range) +
                    (size_t)strings_size;
        return 0;
}

void inlines_put(struct record *record, const struct jitdump_code *code)
{
        struct wire_inlines counts = { (uint32_t)code->n_inlines,
                                       (uint32_t)put_ranges(NULL, code) };
        struct strings strings = { 0 };

        record_put(record, &counts, sizeof(counts));
        for (size_t i = 0; i < code->n_inlines; i++) {
                const struct jitdump_inline *call = &code->inlines[i];
                struct wire_inline entry = { .caller = call->caller, .line = call->call_line };

                entry.name = number(&strings, call->name);
                entry.file = number(&strings, call->call_file ?: no_file);
                record_put(record, &entry, sizeof(entry));
        }
        put_ranges(record, code);
        put_strings(record, code);
}
