/* SPDX-License-Identifier: MIT */
#include "store/excerpt.h"

#include <inttypes.h>

#include "base/macro.h"
#include "base/text.h"
#include "store/dumpwrite.h"

struct selection {
        struct version *versions;
        size_t n_versions;
};

static void selection_deinit(struct selection *selection)
{
        free(selection->versions);
}

static int compare_addresses(const void *left, const void *right)
{
        const struct version *a = left, *b = right;

        return compare_u64(a->address, b->address);
}

static int compare_beginnings(const void *left, const void *right)
{
        const struct version *a = left, *b = right;

        return compare_u64(a->begin, b->begin) ?: compare_addresses(a, b);
}

static int selection_init(struct selection *selection, const struct timeline *timeline,
                          uint64_t from, uint64_t to, int (*compare)(const void *, const void *))
{
        for (size_t i = 0; i < timeline->n_versions; i++) {
                const struct version *version = &timeline->versions[i];

                if (version->size > 0 && version->begin <= to &&
                    max_u64(version->begin, from) < version->end &&
                    ARRAY_APPEND(selection->versions, selection->n_versions, *version) < 0)
                        return -ENOMEM;
        }
        if (selection->versions)
                qsort(selection->versions, selection->n_versions, sizeof(struct version), compare);
        return 0;
}

static int drain(struct buffer *buffer, FILE *stream)
{
        if (buffer->failed)
                return -ENOMEM;
        if (fwrite(buffer->data, 1, buffer->size, stream) != buffer->size)
                return negative_errno();
        buffer->size = 0;
        return 0;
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

int excerpt_place(struct rangemap *written, const struct version *version,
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

static int append_version(struct buffer *dump, struct rangemap *written,
                          const struct history *history, const struct version *version,
                          struct dump_stamp stamp)
{
        struct function function;

        int r = history_read(history, version, &function)
                        ?: excerpt_place(written, version, &function, &stamp.unwinding);
        if (r == 0)
                dump_append_function(dump, &function, &stamp);
        return r;
}

static uint64_t convert(const struct history *history, uint64_t time, enum clock_kind clock)
{
        return clock_map_convert(&history->clocks, time, history->identity.timeline, clock);
}

int excerpt_write_dump(const struct history *history, uint64_t from, uint64_t to,
                       enum clock_kind clock, FILE *stream)
{
        CLEANUP(selection_deinit) struct selection selection = { 0 };
        CLEANUP(rangemap_deinit) struct rangemap written = { 0 };
        CLEANUP(buffer_deinit) struct buffer dump = { 0 };
        uint32_t pid = history->identity.pid;

        int r = selection_init(&selection, &history->timeline, from, to, compare_beginnings);
        if (r < 0)
                return r;

        dump_append_header(&dump, history->machine, pid, clock,
                           convert(history, history->identity.begin, clock));
        r = drain(&dump, stream);
        for (size_t i = 0; r == 0 && i < selection.n_versions; i++) {
                const struct version *version = &selection.versions[i];
                struct dump_stamp stamp = { pid, convert(history, version->begin, clock),
                                            .index = i };

                r = append_version(&dump, &written, history, version, stamp);
                if (r == 0)
                        r = drain(&dump, stream);
        }
        return r;
}

int excerpt_write_perf_map(const struct history *history, uint64_t time, FILE *stream)
{
        CLEANUP(selection_deinit) struct selection selection = { 0 };

        int r = selection_init(&selection, &history->timeline, time, time, compare_addresses);
        if (r < 0)
                return r;

        for (size_t i = 0; i < selection.n_versions; i++) {
                const struct version *version = &selection.versions[i];
                struct function function;

                r = history_read_without_lines(history, version, &function);
                if (r < 0)
                        return r;

                CLEANUP(freep) char *name = text_escape((const char *)function.name.data);
                if (!name || fprintf(stream, "%" PRIx64 " %" PRIx32 " %s\n", version->address,
                                     version->size, name) < 0)
                        return negative_errno();
        }
        return 0;
}
