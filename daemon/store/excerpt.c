/* SPDX-License-Identifier: MIT */
#include "store/excerpt.h"

#include <inttypes.h>

#include "base/macro.h"
#include "base/text.h"
#include "store/dumpwrite.h"
#include "store/versions.h"

DEFINE_COMPARE(compare_addresses, struct version, address)

static int compare_beginnings(const void *left, const void *right)
{
        const struct version *a = left, *b = right;

        return compare_u64(a->begin, b->begin) ?: compare_addresses(a, b);
}

DEFINE_COMPARE(compare_gaps, struct gap, begin)

/* A sorted copy of the compiled ones that were live at some instant from `from` to `to`, or NULL.
 */
static struct version *select_versions(const struct timeline *timeline, uint64_t from, uint64_t to,
                                       int (*compare)(const void *, const void *),
                                       size_t *ret_count)
{
        struct version *selected = calloc(timeline->n_versions + 1, sizeof(*selected));

        *ret_count = 0;
        if (!selected)
                return NULL;
        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];

                if (version->size > 0 && !version_is_auxiliary(version) && version->begin <= to &&
                    max_u64(version->begin, from) < version->end)
                        selected[(*ret_count)++] = *version;
        }
        qsort(selected, *ret_count, sizeof(*selected), compare);
        return selected;
}

/*
 * `written` holds the code that is in the dump so far, each range with the time of its end. Forgets
 * what has ended by `time`, and tells whether that leaves these addresses free.
 */
static bool vacate(struct rangemap *written, uint64_t start, uint64_t end, uint64_t time)
{
        for (const struct range *range; (range = rangemap_first_in(written, start, end));) {
                if (range->time > time)
                        return false;
                rangemap_remove(written, range->start);
        }
        return true;
}

int excerpt_reserve(struct rangemap *written, const struct version *version,
                    const struct function *function, bool *ret_unwinding)
{
        struct range code = { version->address, version->address + version->size,
                              .time = version->end };

        if (code.end < code.start || !vacate(written, code.start, code.end, version->begin))
                return -EBADMSG;

        /* perf maps the table after the code, over any function that is there already. */
        *ret_unwinding =
                vacate(written, code.end, code.end + dump_tail_size(function), version->begin);
        return rangemap_insert(written, &code);
}

struct excerpt {
        const struct history *history;
        enum clock_kind clock;
        FILE *stream;
        struct buffer pending;
        uint64_t n_loads;

        struct rangemap written; /* for excerpt_reserve() */
        struct rangemap named;   /* where a reader of the dump finds a function's name by now */
};

static void excerpt_deinit(struct excerpt *excerpt)
{
        buffer_deinit(&excerpt->pending);
        rangemap_deinit(&excerpt->written);
        rangemap_deinit(&excerpt->named);
}

static uint64_t convert(const struct excerpt *excerpt, uint64_t time)
{
        const struct history *history = excerpt->history;

        return clock_map_convert(&history->meta.clocks, time, history->identity.timeline,
                                 excerpt->clock);
}

static int drain(struct excerpt *excerpt)
{
        struct buffer *pending = &excerpt->pending;

        if (pending->failed)
                return -ENOMEM;
        if (fwrite(pending->data, 1, pending->size, excerpt->stream) != pending->size)
                return negative_errno();
        pending->size = 0;
        return 0;
}

static int write_load(struct excerpt *excerpt, const struct function *function, uint64_t time,
                      bool unwinding)
{
        struct dump_stamp stamp = { excerpt->history->identity.pid, convert(excerpt, time),
                                    excerpt->n_loads++, unwinding };

        dump_append_function(&excerpt->pending, function, &stamp);
        return drain(excerpt);
}

static int write_version(struct excerpt *excerpt, const struct version *version)
{
        struct range range = { version->address, .end = sum_u64(version->address, version->size) };
        struct function function;
        bool unwinding;

        return history_read(excerpt->history, version, &function)
                ?: excerpt_reserve(&excerpt->written, version, &function, &unwinding)
                ?: rangemap_assign(&excerpt->named, range)
                ?: write_load(excerpt, &function, version->begin, unwinding);
}

/* A dump can end a name only with another load. */
static int write_gap(struct excerpt *excerpt, const struct gap *gap)
{
        uint64_t end = sum_u64(gap->address, gap->size);
        int r = 0;

        for (const struct range *stale;
             r == 0 && (stale = rangemap_first_in(&excerpt->named, gap->address, end));) {
                CLEANUP(freep) uint8_t *zeros = calloc(stale->end - stale->start, 1);
                struct function unknown = {
                        .address = stale->start,
                        .name = bytes_of_string(DUMP_PLACEHOLDER),
                        .code = { zeros, stale->end - stale->start },
                };

                rangemap_remove(&excerpt->named, stale->start);
                r = zeros ? write_load(excerpt, &unknown, gap->begin, false) : -ENOMEM;
        }
        return r;
}

int excerpt_write_dump(const struct history *history, uint64_t from, uint64_t to,
                       enum clock_kind clock, FILE *stream)
{
        CLEANUP(excerpt_deinit) struct excerpt excerpt = { history, clock, .stream = stream };
        const struct timeline *timeline = &history->timeline;
        size_t n_versions, n_gaps = 0;
        CLEANUP(freep)
        struct version *versions =
                select_versions(timeline, from, to, compare_beginnings, &n_versions);
        CLEANUP(freep) struct gap *gaps = calloc(timeline->n_gaps + 1, sizeof(*gaps));

        if (!versions || !gaps)
                return -ENOMEM;
        for (size_t i = 0; i < timeline->n_gaps; i++)
                if (timeline->gaps[i].begin <= to &&
                    timeline->gaps[i].begin < timeline->gaps[i].end)
                        gaps[n_gaps++] = timeline->gaps[i];
        qsort(gaps, n_gaps, sizeof(*gaps), compare_gaps);

        dump_append_header(&excerpt.pending, history->meta.machine, history->identity.pid, clock,
                           convert(&excerpt, history->identity.begin));
        int r = drain(&excerpt);
        for (size_t v = 0, g = 0; r == 0 && (v < n_versions || g < n_gaps);)
                if (v == n_versions || (g < n_gaps && gaps[g].begin <= versions[v].begin))
                        r = write_gap(&excerpt, &gaps[g++]);
                else
                        r = write_version(&excerpt, &versions[v++]);
        return r;
}

int excerpt_write_perf_map(const struct history *history, uint64_t time, FILE *stream)
{
        size_t count;
        CLEANUP(freep)
        struct version *versions =
                select_versions(&history->timeline, time, time, compare_addresses, &count);

        if (!versions)
                return -ENOMEM;
        for (size_t i = 0; i < count; i++) {
                const struct version *version = &versions[i];
                struct function function;

                int r = history_read_without_lines(history, version, &function);
                if (r < 0)
                        return r;

                CLEANUP(freep) char *name = text_escape((const char *)function.name.data);
                if (!name || fprintf(stream, "%" PRIx64 " %" PRIx32 " %s\n", version->address,
                                     version->size, name) < 0)
                        return negative_errno();
        }
        return 0;
}
