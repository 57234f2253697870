/* SPDX-License-Identifier: MIT */
#include "store/inlines.h"

#include <errno.h>

#include "base/buffer.h"
#include "base/macro.h"
#include "wire.h"

_Static_assert(sizeof(struct wire_inline) == sizeof(struct inline_call) &&
                       WIRE_INLINE_DEPTH_MAX == INLINE_DEPTH_MAX,
               "calls are taken as they come");

struct parts {
        struct wire_inlines counts;
        struct bytes calls, ranges, strings;
};

static bool split(struct bytes section, struct parts *ret_parts)
{
        struct wire_inlines *counts = &ret_parts->counts;

        ret_parts->strings = section;
        return bytes_read(&ret_parts->strings, counts, sizeof(*counts)) &&
               bytes_take(&ret_parts->strings,
                          (uint64_t)counts->n_calls * sizeof(struct wire_inline),
                          &ret_parts->calls) &&
               bytes_take(&ret_parts->strings,
                          (uint64_t)counts->n_ranges * sizeof(struct wire_inline_range),
                          &ret_parts->ranges);
}

const char *inlines_check(struct bytes section)
{
        uint8_t depths[WIRE_INLINES_MAX + 1];
        struct parts parts;
        size_t n_strings = 0;

        if (!split(section, &parts))
                return "inlined calls that are cut short";
        if (parts.counts.n_calls > WIRE_INLINES_MAX)
                return "more than 65,535 inlined calls";
        for (struct bytes string; parts.strings.size > 0; n_strings++) {
                if (!bytes_take_string(&parts.strings, &string))
                        return "inlined calls whose last string is cut short";
                if (string.size > WIRE_NAME_MAX)
                        return "an inlined call with a name of more than 64 KiB";
                if (n_strings == (size_t)2 * parts.counts.n_calls)
                        return "more than two strings for each inlined call";
        }

        struct wire_inline call;
        depths[0] = 0;
        for (uint32_t number = 1; bytes_read(&parts.calls, &call, sizeof(call)); number++) {
                if (call.caller >= number)
                        return "an inlined call that does not follow its caller";
                if (depths[call.caller] == WIRE_INLINE_DEPTH_MAX)
                        return "calls that are inlined more than 255 deep";
                if (call.name >= n_strings || call.file >= n_strings)
                        return "an inlined call whose string is missing";
                depths[number] = (uint8_t)(depths[call.caller] + 1);
        }
        for (struct wire_inline_range range; bytes_read(&parts.ranges, &range, sizeof(range));)
                if (range.call > parts.counts.n_calls)
                        return "a range whose inlined call is missing";
        return NULL;
}

static int compare_ranges(const void *left, const void *right)
{
        const struct inline_range *a = left, *b = right;

        return compare_u64(a->start, b->start) ?: compare_u64(a->end, b->end);
}

static int read_ranges(struct inlines *inlines, struct bytes entries, uint32_t code_size)
{
        size_t count = 0;

        /* Until they are sorted, `end` is the position, so that the last for an offset counts. */
        for (struct wire_inline_range it; bytes_read(&entries, &it, sizeof(it));) {
                struct inline_range range = { it.offset, (uint32_t)count, it.call };

                if (it.offset < code_size && ARRAY_APPEND(inlines->ranges, count, range) < 0)
                        return -ENOMEM;
        }
        ARRAY_SORT(inlines->ranges, count, compare_ranges);

        for (size_t i = 0; i < count; i++) {
                struct inline_range range = inlines->ranges[i];

                range.end = i + 1 < count ? inlines->ranges[i + 1].start : code_size;
                if (range.call != 0 && range.start < range.end)
                        inlines->ranges[inlines->n_ranges++] = range;
        }
        return 0;
}

int inlines_init(struct inlines *inlines, const struct function *function)
{
        struct parts parts;

        *inlines = (struct inlines){ 0 };
        if (!split(function->inlines, &parts) || inlines_check(function->inlines))
                return 0;

        inlines->calls = calloc(parts.counts.n_calls + 1, sizeof(*inlines->calls));
        if (!inlines->calls)
                return -ENOMEM;
        inlines->n_calls = parts.counts.n_calls;
        memcpy(inlines->calls + 1, parts.calls.data, parts.calls.size);

        for (struct bytes string; bytes_take_string(&parts.strings, &string);)
                if (ARRAY_APPEND(inlines->strings, inlines->n_strings, (const char *)string.data) <
                    0)
                        return -ENOMEM;
        return read_ranges(inlines, parts.ranges, (uint32_t)function->code.size);
}

void inlines_deinit(struct inlines *inlines)
{
        free(inlines->calls);
        free(inlines->ranges);
        free(inlines->strings);
        *inlines = (struct inlines){ 0 };
}

static int compare_offset_to_range(const void *key, const void *element)
{
        uint64_t offset = *(const uint64_t *)key;
        const struct inline_range *range = element;

        return offset < range->start ? -1 : offset >= range->end;
}

uint32_t inlines_find(const struct inlines *inlines, uint64_t offset)
{
        const struct inline_range *range =
                inlines->ranges ? bsearch(&offset, inlines->ranges, inlines->n_ranges,
                                          sizeof(*range), compare_offset_to_range)
                                : NULL;

        return range ? range->call : 0;
}
