/* SPDX-License-Identifier: MIT */
/* A history from a bare jitdump file, of any writer: all that is whole in it. */
#include <fcntl.h>

#include "base/buffer.h"
#include "base/macro.h"
#include "base/rangemap.h"
#include "store/foreign.h"
#include "store/history-source.h"
#include "store/v8lines.h"

struct scan {
        struct history *history;
        uint64_t start, end;     /* of the item at hand */
        struct rangemap indexes; /* a code index, as an address, to its function's version */
};

static int omit(struct scan *scan, const char *reason)
{
        struct history *history = scan->history;

        return ARRAY_APPEND(history->omissions, history->n_omissions,
                            (struct omission){ scan->start, scan->end - scan->start, reason });
}

static int scan_damage(struct scan *scan)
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
        if (scan->end == history->dump.size)
                return omit(scan, "the file ends in an unfinished or malformed record");
        history->losses.counts[LOSS_INVALID]++;
        return omit(scan, damaged);
}

static int add_version(struct scan *scan, const struct version *version)
{
        struct identity *identity = &scan->history->identity;

        /* Some writers put the wall clock in the header, so the first function sets the start. */
        if (scan->history->timeline.n_versions == 0 || version->begin < identity->begin)
                identity->begin = version->begin;
        return timeline_add_version(&scan->history->timeline, version);
}

static bool fits(uint64_t address, uint64_t size)
{
        return address <= UINT64_MAX - size;
}

static int scan_function(struct scan *scan, const struct foreign_item *item)
{
        const struct function *function = &item->function;
        struct history *history = scan->history;
        struct range index = { item->index, item->index + 1,
                               .value = history->timeline.n_versions };

        if (function->code.size == 0)
                return omit(scan, "a function without code");
        if (!fits(function->address, function->code.size)) {
                history->losses.counts[LOSS_INVALID]++;
                return omit(scan, "a function that runs past the last address");
        }

        if (rangemap_first_in(&scan->indexes, index.start, index.end))
                rangemap_remove(&scan->indexes, index.start);
        if (index.start < index.end && rangemap_insert(&scan->indexes, &index) < 0)
                return -ENOMEM;

        history->loads++;
        return add_version(scan, &(struct version){ .address = function->address,
                                                    .begin = item->time,
                                                    .locator = scan->start,
                                                    .size = (uint32_t)function->code.size });
}

static int scan_move(struct scan *scan, const struct foreign_item *item)
{
        const struct range *index = rangemap_first_in(&scan->indexes, item->index, item->index + 1);
        struct timeline *timeline = &scan->history->timeline;

        if (!index || !fits(item->target, timeline->versions[index->value].size)) {
                scan->history->losses.counts[LOSS_UNMATCHED]++;
                return omit(scan, "a move of code that was not loaded, or past the last address");
        }

        struct version version = timeline->versions[index->value];
        version.address = item->target;
        version.begin = item->time;
        version.origin = ORIGIN_MOVED;
        return timeline_add_unload(timeline, item->time, item->function.address)
                       ?: add_version(scan, &version);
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
                        r = scan_move(&scan, &item);
                if (kind == FOREIGN_DAMAGE)
                        r = scan_damage(&scan);
                else
                        history->dump_size = scan.end;
        }
        rangemap_deinit(&scan.indexes);
        return r;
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
        history->mended = mended_lines_new();
        if (!history->dump_path || !history->mended)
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

int history_read_from_dump(const struct history *history, const struct version *version,
                           bool mend_lines, struct function *ret_function)
{
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct foreign_item item;

        int r = history_read_item(history, version, mend_lines ? &storage : NULL, &item);
        if (r == 0 && storage.data && item.function.lines.data == storage.data)
                r = mended_lines_keep(history->mended, version->locator, &item.function.lines);
        if (r < 0)
                return r;

        /* The record has the address from before any move. */
        *ret_function = item.function;
        ret_function->address = version->address;
        return 0;
}
