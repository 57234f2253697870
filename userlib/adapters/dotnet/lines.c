/* SPDX-License-Identifier: MIT */
#include <stdlib.h>

#include "lines.h"
#include "symbols.h"
#include "system.h"

#define MAP_ENTRIES_MAX 0x40000

/* Of a table in a record, which has a file name in each entry. */
#define TABLE_SIZE_MAX ((size_t)4 << 20)

/* Of those that begin together, only the last has code: IL after a prologue, or an epilogue. */
static uint64_t range_order(const struct clr_il_range *range)
{
        uint32_t rank = range->il_offset == CLR_IL_EPILOGUE ? UINT32_MAX
                        : range->il_offset < 0              ? 0
                                                            : (uint32_t)range->il_offset + 1;

        return (uint64_t)range->start << 32 | rank;
}

static int compare_ranges(const void *left, const void *right)
{
        uint64_t a = range_order(left), b = range_order(right);

        return (a > b) - (a < b);
}

/* Line 0 for a prologue, an epilogue and code from no IL, which all have a negative offset. */
static struct jitdump_line find_line(const struct sequence_points *source, int32_t il_offset)
{
        size_t low = 0, high = il_offset < 0 ? 0 : source->count;

        while (low < high) {
                size_t middle = (low + high) / 2;

                if (source->points[middle].il_offset <= (uint32_t)il_offset)
                        low = middle + 1;
                else
                        high = middle;
        }
        if (low == 0)
                return (struct jitdump_line){ .file = source->files };

        const struct sequence_point *point = &source->points[low - 1];
        return (struct jitdump_line){ source->files + point->file, .line = point->line,
                                      .column = point->column };
}

static void add_entry(struct body_lines *body, struct jitdump_line line, uint32_t offset)
{
        struct jitdump_line *next = &body->entries[body->count];

        if (body->count > 0 && next[-1].file == line.file && next[-1].line == line.line &&
            next[-1].column == line.column)
                return;
        *next = line;
        next->offset = offset;
        body->count++;
}

/* The map comes by IL offset. Each range lasts up to the next, since events give no ends. */
static struct body_lines join(const void *address, const struct sequence_points *source,
                              struct clr_il_range *map, size_t n_ranges)
{
        struct body_lines body = { address,
                                   .entries = calloc(n_ranges + 1, sizeof(*body.entries)) };
        size_t size = 0;

        if (!body.entries)
                return body;

        qsort(map, n_ranges, sizeof(*map), compare_ranges);
        if (map[0].start > 0)
                add_entry(&body, find_line(source, -1), 0);
        for (size_t i = 0; i < n_ranges; i++)
                if (i + 1 == n_ranges || map[i + 1].start > map[i].start)
                        add_entry(&body, find_line(source, map[i].il_offset), map[i].start);

        for (size_t i = 0; i < body.count; i++)
                size += sizeof(body.entries[i]) + strlen(body.entries[i].file);
        if (size > TABLE_SIZE_MAX)
                body.count = 0;
        return body;
}

/* The runtime keeps a map by address, also after a generic method has gone with its type argument.
 */
static bool fits_code(struct clr_info *runtime, const void *address, const struct clr_il_range *map,
                      size_t n_ranges)
{
        struct clr_code_range code;
        uint32_t n_parts, end = 0;

        for (size_t i = 0; i < n_ranges; i++)
                end = map[i].end > end ? map[i].end : end;
        return CLR_CALL(runtime, get_code_info_4, address, 1, &n_parts, &code) >= 0 &&
               code.size == end;
}

static struct body_lines ask_for_body(struct clr_info *runtime,
                                      const struct sequence_points *source, const void *address)
{
        struct body_lines body = { .address = address };
        uint32_t capacity = 0, count = 0;

        if (CLR_CALL(runtime, get_il_to_native_mapping_3, address, 0, &capacity, NULL) < 0 ||
            capacity == 0 || capacity > MAP_ENTRIES_MAX)
                return body;

        struct clr_il_range *map = calloc(capacity, sizeof(*map));
        if (map &&
            CLR_CALL(runtime, get_il_to_native_mapping_3, address, capacity, &count, map) >= 0 &&
            count == capacity && fits_code(runtime, address, map, count))
                body = join(address, source, map, count);
        free(map);
        return body;
}

static struct lines *lines_new(struct clr_info *runtime, uintptr_t module, uint32_t token)
{
        struct sequence_points source;

        if (!symbols_read_method(runtime, module, token, &source))
                return NULL;

        struct lines *lines = calloc(1, sizeof(*lines));
        if (lines)
                lines->source = source;
        else
                sequence_points_deinit(&source);
        return lines;
}

struct lines *lines_of_compiled(struct clr_info *runtime, uintptr_t method, const void *address)
{
        UNNOTICED;
        const void *addresses[LINES_BODIES_MAX];
        uint32_t token, count;
        uintptr_t module;

        if (CLR_CALL(runtime, get_function_info, method, NULL, &module, &token) < 0)
                return NULL;

        /* Version 0 is the assembly's IL. A profiler's ReJIT makes others. */
        struct lines *lines = lines_new(runtime, module, token);
        if (!lines ||
            CLR_CALL(runtime, get_native_code_start_addresses, method, 0, LINES_BODIES_MAX, &count,
                     addresses) < 0 ||
            count > LINES_BODIES_MAX)
                return lines;

        for (uint32_t i = 0; i < count; i++)
                if (!address || addresses[i] == address)
                        lines->bodies[lines->n_bodies++] =
                                ask_for_body(runtime, &lines->source, addresses[i]);
        return lines;
}

struct lines *lines_of_listed(struct clr_info *runtime, const struct method *method)
{
        const struct il_map *listed = &method->map;
        struct lines *lines =
                listed->count > 0 ? lines_new(runtime, method->module, method->token) : NULL;
        struct clr_il_range *map = lines ? calloc(listed->count, sizeof(*map)) : NULL;

        if (!map)
                return lines;

        struct payload il_offsets = listed->il_offsets, starts = listed->starts;
        for (size_t i = 0; i < listed->count; i++) {
                payload_read(&il_offsets, &map[i].il_offset, sizeof(map[i].il_offset));
                payload_read(&starts, &map[i].start, sizeof(map[i].start));
        }
        lines->bodies[lines->n_bodies++] =
                join(method->address, &lines->source, map, listed->count);
        free(map);
        return lines;
}

void lines_free(struct lines *lines)
{
        if (!lines)
                return;
        for (size_t i = 0; i < lines->n_bodies; i++)
                free(lines->bodies[i].entries);
        sequence_points_deinit(&lines->source);
        free(lines);
}

size_t lines_get(const struct lines *lines, const void *address, const struct jitdump_line **ret)
{
        *ret = NULL;
        for (size_t i = 0; lines && i < lines->n_bodies; i++) {
                if (lines->bodies[i].address == address) {
                        *ret = lines->bodies[i].entries;
                        return lines->bodies[i].count;
                }
        }
        return 0;
}
