/* SPDX-License-Identifier: MIT */
#include "store/packed.h"

#include "base/macro.h"
#include "base/text.h"
#include "base/uleb.h"
#include "store/versions.h"

/* After its origin, in a version's last number. */
enum {
        ORIGIN_MASK = 7,
        IS_OBSERVED = 8,
        IS_BYTECODE = 16,
};

static void put_bytes(struct buffer *buffer, struct bytes bytes)
{
        append_uleb(buffer, bytes.size);
        buffer_append(buffer, bytes.data, bytes.size);
}

static bool take_bytes(struct bytes *bytes, struct bytes *ret_taken)
{
        uint64_t size;

        return take_uleb(bytes, &size) && bytes_take(bytes, size, ret_taken);
}

static void put_numbers(struct buffer *buffer, const uint64_t *numbers, size_t count)
{
        for (size_t i = 0; i < count; i++)
                append_uleb(buffer, numbers[i]);
}

#define PUT(buffer, ...)                                                                           \
        put_numbers(buffer, (uint64_t[]){ __VA_ARGS__ }, N_ELEMENTS(((uint64_t[]){ __VA_ARGS__ })))

static bool take_numbers(struct bytes *bytes, uint64_t *numbers, size_t count)
{
        for (size_t i = 0; i < count; i++)
                if (!take_uleb(bytes, &numbers[i]))
                        return false;
        return true;
}

#define TAKE(bytes, array) take_numbers(bytes, array, N_ELEMENTS(array))

static void put_function(struct buffer *buffer, const struct function *function, bool whole)
{
        const struct bytes parts[] = { function->statistics, function->frame,    function->links,
                                       function->code,       function->overhang, function->lines,
                                       function->inlines };

        put_bytes(buffer, function->name);
        buffer_append(buffer, "", 1);
        for (size_t i = 0; i < N_ELEMENTS(parts); i++)
                put_bytes(buffer, whole || i < 3 ? parts[i] : (struct bytes){ 0 });
        append_uleb(buffer, whole ? function->lines_base : 0);
}

static bool take_function(struct bytes *bytes, const struct version *version, struct function *it)
{
        struct bytes *const parts[] = { &it->statistics, &it->frame, &it->links,  &it->code,
                                        &it->overhang,   &it->lines, &it->inlines };
        uint8_t nul = 0;

        *it = (struct function){ .observed = version->observed, .bytecode = version->bytecode };
        bool taken = take_bytes(bytes, &it->name) && bytes_read(bytes, &nul, 1) && nul == '\0';
        for (size_t i = 0; i < N_ELEMENTS(parts); i++)
                taken = taken && take_bytes(bytes, parts[i]);
        it->code_unknown = it->code.size != version->size;
        return taken && take_uleb(bytes, &it->lines_base) &&
               (!it->code_unknown || it->code.size == 0);
}

static int read_function(const struct history *history, const struct version *version,
                         struct function *ret_function)
{
        struct bytes bytes = buffer_bytes(&history->packed);

        return bytes_skip(&bytes, version->locator) && take_function(&bytes, version, ret_function)
                       ? 0
                       : -EBADMSG;
}

/* Differences take less room, and they wrap back. */
static int put_versions(struct buffer *buffer, const struct history *history,
                        const struct packed_version *versions)
{
        CLEANUP(buffer_deinit) struct buffer table = { 0 };
        struct version last = { 0 };

        for (size_t i = 0; i < history->timeline.n_versions; i++) {
                const struct version *it = versions[i].version;
                struct function function;

                int r = (versions[i].whole ? history_read : history_read_without_lines)(history, it,
                                                                                        &function);
                if (r < 0)
                        return r;
                PUT(&table, it->address - last.address, it->size, it->begin - last.begin,
                    it->end - last.end,
                    it->origin | (it->observed ? IS_OBSERVED : 0) |
                            (it->bytecode ? IS_BYTECODE : 0));
                put_function(&table, &function, versions[i].whole);
                last = *it;
        }
        put_bytes(buffer, buffer_bytes(&table));
        return table.failed ? -ENOMEM : 0;
}

static int take_versions(struct bytes table, struct history *history)
{
        struct timeline *timeline = &history->timeline;
        size_t size = table.size;
        struct function function;
        int r = 0;

        buffer_append(&history->packed, table.data, size);
        for (struct version it = { 0 }; r == 0 && table.size > 0;) {
                uint64_t n[5];

                if (!TAKE(&table, n) || n[1] > UINT32_MAX)
                        return -EBADMSG;
                it = (struct version){ it.address + n[0],
                                       it.begin + n[2],
                                       it.end + n[3],
                                       size - table.size,
                                       (uint32_t)n[1],
                                       .origin = n[4] & ORIGIN_MASK,
                                       .observed = (n[4] & IS_OBSERVED) != 0,
                                       .bytecode = (n[4] & IS_BYTECODE) != 0 };
                if (it.address + it.size < it.address || !take_function(&table, &it, &function))
                        return -EBADMSG;
                r = ARRAY_APPEND(timeline->versions, timeline->n_versions, it);
        }
        return history->packed.failed ? -ENOMEM : r;
}

enum list {
        LIST_END,
        LIST_REGION,
        LIST_GAP,
        LIST_WINDOW,
        LIST_ANCHOR,
        LIST_PERF_ANCHOR,
};

static void put_anchors(struct buffer *buffer, enum list list, const struct clock_map *map,
                        enum clock_kind clock, uint64_t first, uint64_t last)
{
        for (size_t i = 0; i < map->n_anchors; i++) {
                const struct anchor *it = &map->anchors[i];
                const uint64_t *at = it->readings;

                if (i == 0 || i + 1 == map->n_anchors ||
                    (anchor_get(it + 1, clock) >= first && anchor_get(it - 1, clock) <= last))
                        PUT(buffer, list, at[0], at[1], at[2], at[3], at[4]);
        }
}

static void put_lists(struct buffer *buffer, const struct history *history, uint64_t first,
                      uint64_t last)
{
        const struct timeline *timeline = &history->timeline;
        enum clock_kind clock = history->identity.timeline;

        for (size_t i = 0; i < timeline->n_regions; i++) {
                const struct region *it = &timeline->regions[i];

                PUT(buffer, LIST_REGION, it->address, it->size, it->begin, it->end, it->kind);
        }
        for (size_t i = 0; i < timeline->n_gaps; i++) {
                const struct gap *it = &timeline->gaps[i];

                PUT(buffer, LIST_GAP, it->address, it->size, it->begin, it->end, it->until);
        }
        for (size_t i = 0; i < history->n_windows; i++) {
                const struct window *it = &history->windows[i];

                PUT(buffer, LIST_WINDOW, it->address, it->size, it->time, it->until, 0);
        }
        put_anchors(buffer, LIST_ANCHOR, &history->meta.clocks, clock, first, last);
        put_anchors(buffer, LIST_PERF_ANCHOR, &history->meta.perf_clock, clock, first, last);
        PUT(buffer, LIST_END);
}

static int add_item(struct history *history, uint64_t list, const uint64_t n[5])
{
        struct timeline *timeline = &history->timeline;
        struct clock_map *map =
                list == LIST_ANCHOR ? &history->meta.clocks : &history->meta.perf_clock;

        if (list == LIST_ANCHOR || list == LIST_PERF_ANCHOR)
                return ARRAY_APPEND(map->anchors, map->n_anchors,
                                    (struct anchor){ { n[0], n[1], n[2], n[3], n[4] } });
        if (n[0] + n[1] < n[0])
                return -EBADMSG;
        if (list == LIST_REGION && n[4] <= REGION_MEMFD)
                return ARRAY_APPEND(
                        timeline->regions, timeline->n_regions,
                        (struct region){ n[0], n[1], n[2], n[3], (enum region_kind)n[4] });
        if (list == LIST_GAP)
                return ARRAY_APPEND(timeline->gaps, timeline->n_gaps,
                                    (struct gap){ n[0], n[1], n[2], n[3], n[4] });
        if (list == LIST_WINDOW)
                return ARRAY_APPEND(history->windows, history->n_windows,
                                    (struct window){ n[2], n[0], n[1], n[3] });
        return -EBADMSG;
}

static int take_lists(struct bytes *bytes, struct history *history)
{
        for (uint64_t list, numbers[5]; take_uleb(bytes, &list);) {
                if (list == LIST_END)
                        return 0;

                int r = TAKE(bytes, numbers) ? add_item(history, list, numbers) : -EBADMSG;
                if (r < 0)
                        return r;
        }
        return -EBADMSG;
}

int packed_append(struct buffer *buffer, const struct history *history,
                  const struct packed_version *versions, uint64_t first, uint64_t last)
{
        const struct metadata *meta = &history->meta;

        buffer_append(buffer, &history->identity, sizeof(history->identity));
        PUT(buffer, meta->machine, meta->end, meta->end_reason, meta->tracked, meta->since,
            history->files.header.whole_since, history->loads, meta->losses.unknown);
        put_bytes(buffer, (struct bytes){ (const uint8_t *)meta->losses.counts,
                                          sizeof(meta->losses.counts) });
        put_bytes(buffer, bytes_of_string(history->path));
        put_bytes(buffer, bytes_of_string(history->provenance.runtime ?: ""));
        put_bytes(buffer, bytes_of_string(history->provenance.command ?: ""));
        put_lists(buffer, history, first, last);
        return put_versions(buffer, history, versions);
}

/* NULL for none. */
static int take_text(struct bytes *bytes, char **ret_text)
{
        struct buffer safe = { 0 };
        struct bytes text;

        if (!take_bytes(bytes, &text))
                return -EBADMSG;
        if (text.size == 0)
                return 0;
        text_append_escaped(&safe, (const char *)text.data, text.size);
        buffer_append(&safe, "", 1);
        *ret_text = (char *)safe.data;
        return safe.failed ? -ENOMEM : 0;
}

static bool take_head(struct bytes *bytes, struct history *history)
{
        struct identity *identity = &history->identity;
        struct metadata *meta = &history->meta;
        struct bytes losses;
        uint64_t n[8];

        if (!bytes_read(bytes, identity, sizeof(*identity)) || !TAKE(bytes, n) ||
            !take_bytes(bytes, &losses) || !clock_kind_name(identity->timeline) ||
            n[2] > END_SUSPEND)
                return false;

        identity->id[sizeof(identity->id) - 1] = '\0';
        *meta = (struct metadata){ (uint32_t)n[0],
                                   .clocks.counter_hz = identity->counter_hz,
                                   .perf_clock.counter_hz = identity->counter_hz,
                                   .end = n[1],
                                   .end_reason = (enum end_reason)n[2],
                                   .tracked = n[3],
                                   .since = n[4],
                                   .losses.unknown = n[7] };
        history->files.header.whole_since = n[5];
        history->loads = n[6];
        bytes_read_padded(losses, meta->losses.counts, sizeof(meta->losses.counts));
        return true;
}

int packed_take(struct bytes *bytes, struct history **ret_history)
{
        CLEANUP(history_freep) struct history *history = calloc(1, sizeof(*history));
        struct bytes table;

        if (!history || !(history->cache = calloc(1, sizeof(*history->cache))))
                return -ENOMEM;
        if (!take_head(bytes, history))
                return -EBADMSG;

        int r = take_text(bytes, &history->path) ?: take_text(bytes, &history->provenance.runtime) ?: take_text(bytes, &history->provenance.command) ?: take_lists(bytes, history);
        if (r == 0)
                r = history->path && take_bytes(bytes, &table) ? take_versions(table, history)
                                                               : -EBADMSG;
        history->read = read_function;
        history->of_recording = true;
        if (r == 0)
                *ret_history = STEAL(history);
        return r;
}
