/* SPDX-License-Identifier: MIT */
/* A history from a bare jitdump file, of any writer: all that is whole in it. */
#include <fcntl.h>

#include "base/buffer.h"
#include "base/bytecache.h"
#include "base/macro.h"
#include "store/foreign.h"
#include "store/history-source.h"
#include "store/v8lines.h"

struct scan {
        struct history *history;
        uint64_t start, end; /* of the item at hand */
        uint64_t time;       /* of the latest item that had one */
};

static int omit(struct scan *scan, const char *reason)
{
        struct history *history = scan->history;

        return ARRAY_APPEND(history->omissions, history->n_omissions,
                            (struct omission){ scan->start, scan->end - scan->start, reason });
}

static int add_fact(struct scan *scan, const struct fact *fact)
{
        scan->time = fact->time;
        return timeline_add(&scan->history->timeline, fact);
}

static int scan_damage(struct scan *scan, struct fact gap)
{
        static const char damaged[] = "a torn or malformed record, up to the next whole one";
        struct history *history = scan->history;

        /* The search for a record may stop at what only looks like one. */
        if (history->n_omissions > 0) {
                const struct omission *last = &history->omissions[history->n_omissions - 1];

                if (last->reason == damaged && last->offset + last->size == scan->start) {
                        scan->start = last->offset;
                        history->n_omissions--;
                        history->losses.counts[LOSS_INVALID]--;
                }
        }

        history->losses.unknown = true;

        /* Damage before a record that we had is part of a buffer that was written twice. */
        bool is_new = history->loads > 0 && (gap.time > 0 || gap.until > scan->time);
        gap.time = gap.until = gap.time ?: scan->time + 1;
        if (is_new && timeline_add(&history->timeline, &gap) < 0)
                return -ENOMEM;
        if (scan->end == history->dump.size)
                return omit(scan, "the file ends in an unfinished or malformed record");
        history->losses.counts[LOSS_INVALID]++;
        return omit(scan, damaged);
}

static int scan_function(struct scan *scan, const struct foreign_item *item)
{
        const struct function *function = &item->function;
        struct history *history = scan->history;

        if (function->code.size == 0)
                return omit(scan, "a function without code");
        if (function->address > UINT64_MAX - function->code.size) {
                history->losses.counts[LOSS_INVALID]++;
                return omit(scan, "a function that runs past the last address");
        }

        if (strcmp((const char *)function->name.data, DUMP_PLACEHOLDER) == 0) {
                struct fact gap =
                        fact_gap(function->address, function->code.size, item->time, item->time);

                return add_fact(scan, &gap);
        }

        /* Some writers put the wall clock in the header, so the first function sets the start. */
        if (history->loads++ == 0 || item->time < history->identity.begin)
                history->identity.begin = item->time;
        return add_fact(scan,
                        &(struct fact){ item->time, function->address, .size = function->code.size,
                                        .locator = scan->start, .type = FACT_LOAD });
}

static int compare_omissions(const void *a, const void *b)
{
        return compare_u64(((const struct omission *)a)->offset,
                           ((const struct omission *)b)->offset);
}

static int omit_unmatched(struct scan *scan)
{
        struct history *history = scan->history;
        int r = 0;

        for (size_t i = 0; r == 0 && i < history->timeline.n_unmatched; i++) {
                scan->start = history->timeline.unmatched[i];
                scan->end = scan->start + sizeof(struct dump_record) + sizeof(struct dump_move);
                history->losses.counts[LOSS_UNMATCHED]++;
                r = omit(scan, "a move of code that was not loaded, or past the last address");
        }
        if (history->omissions)
                qsort(history->omissions, history->n_omissions, sizeof(struct omission),
                      compare_omissions);
        return r;
}

static int scan_records(struct history *history, const struct dump_header *header,
                        struct bytes rest)
{
        struct scan scan = { .history = history, .end = history->dump.size - rest.size };
        int r = 0;

        history->dump_size = scan.end;
        while (r == 0 && rest.size > 0) {
                struct foreign_item item;
                enum foreign_kind kind = foreign_take(header, &rest, true, &item);

                scan.start = scan.end;
                scan.end = history->dump.size - rest.size;
                if (kind == FOREIGN_FUNCTION)
                        r = scan_function(&scan, &item);
                if (kind == FOREIGN_MOVE)
                        r = add_fact(&scan,
                                     &(struct fact){ item.time, item.function.address,
                                                     .target = item.target, .locator = scan.start,
                                                     .type = FACT_MOVE });
                if (kind == FOREIGN_DAMAGE)
                        r = scan_damage(&scan, item.gap);
                else
                        history->dump_size = scan.end;
        }
        return r ?: timeline_settle(&history->timeline, TIME_NEVER) ?: omit_unmatched(&scan);
}

int history_load_dump(struct history *history)
{
        struct dump_header header;

        int r = mapped_file_init(&history->dump, AT_FDCWD, history->path);
        if (r < 0)
                return r;

        struct bytes file = { history->dump.data, history->dump.size };
        r = dump_take_header(&file, &header);
        if (r < 0)
                return r;

        history->dump_path = strdup(history->path);
        if (!history->dump_path)
                return -ENOMEM;
        history->machine = header.machine;
        history->dump_clock = dump_header_clock(&header);
        history->identity = (struct identity){
                .pid = header.pid,
                .inner_pid = header.pid,
                .timeline = (uint8_t)history->dump_clock,
        };
        return scan_records(history, &header, file);
}

int history_read_item(const struct history *history, const struct version *version,
                      struct buffer *line_storage, struct foreign_item *ret_item)
{
        struct bytes rest = { history->dump.data, history->dump.size };
        struct dump_header header;

        bytes_read_padded(rest, &header, sizeof(header));
        if (!bytes_skip(&rest, version->locator) ||
            foreign_take(&header, &rest, true, ret_item) != FOREIGN_FUNCTION)
                return -EBADMSG;
        if (line_storage)
                v8_mend_lines(ret_item, line_storage);
        return line_storage && line_storage->failed ? -ENOMEM : 0;
}

int history_read_from_dump(const struct history *history, const struct version *version, bool whole,
                           struct function *ret_function)
{
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct foreign_item item;
        struct bytes *lines = &item.function.lines;

        int r = history_read_item(history, version, whole ? &storage : NULL, &item);
        if (r < 0)
                return r;
        if (storage.data && lines->data == storage.data &&
            !(lines->data = byte_cache_find(history->cache, version->locator)
                                    ?: byte_cache_add(history->cache, version->locator,
                                                      (struct bytes){ storage.data, lines->size })))
                return -ENOMEM;
        *ret_function = item.function;
        return 0;
}
