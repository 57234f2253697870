/* SPDX-License-Identifier: MIT */
/* A history from a bare jitdump file, of any writer. It ends at the last whole record. */
#include <fcntl.h>

#include "base/buffer.h"
#include "base/macro.h"
#include "store/dumpfile.h"
#include "store/history-source.h"
#include "store/rangemap.h"

struct scan {
        struct history *history;
        uint64_t function_offset; /* of the first record since the previous LOAD */
        struct rangemap indexes;  /* a code index, as an address, to its function's offset */
};

static int add_version(struct scan *scan, const struct version *version)
{
        struct identity *identity = &scan->history->identity;

        /* Some writers put the wall clock in the header, so the first function sets the start. */
        if (scan->history->timeline.n_versions == 0 || version->begin < identity->begin)
                identity->begin = version->begin;
        return timeline_add_version(&scan->history->timeline, version);
}

static int scan_load(struct scan *scan, const struct dump_record *record, struct bytes body)
{
        struct function function;
        struct dump_load load;

        if (!dump_parse_load(body, &function) || !bytes_read(&body, &load, sizeof(load))) {
                scan->history->losses.counts[LOSS_INVALID]++;
                return 0;
        }

        struct range index = { load.index, load.index + 1, .value = scan->function_offset };
        if (rangemap_first_in(&scan->indexes, index.start, index.end))
                rangemap_remove(&scan->indexes, index.start);
        if (index.start < index.end && rangemap_insert(&scan->indexes, &index) < 0)
                return -ENOMEM;

        scan->history->loads++;
        return add_version(scan, &(struct version){ .address = function.address,
                                                    .begin = record->time,
                                                    .locator = scan->function_offset,
                                                    .size = (uint32_t)function.code.size });
}

static int read_at(const struct history *history, uint64_t offset, struct function *ret_function)
{
        struct bytes records = { history->dump.data, history->dump.size };

        return bytes_skip(&records, offset) ? dump_read_function(records, ret_function) : -EBADMSG;
}

static int scan_move(struct scan *scan, const struct dump_record *record, struct bytes body)
{
        const struct range *index = NULL;
        struct function function;
        struct dump_move move;

        if (bytes_read(&body, &move, sizeof(move)))
                index = rangemap_first_in(&scan->indexes, move.index, move.index + 1);
        if (!index || read_at(scan->history, index->value, &function) < 0) {
                scan->history->losses.counts[LOSS_UNMATCHED]++;
                return 0;
        }

        int r = timeline_add_unload(&scan->history->timeline, record->time, move.old_address);
        if (r < 0)
                return r;
        return add_version(scan, &(struct version){ .address = move.new_address,
                                                    .begin = record->time,
                                                    .locator = index->value,
                                                    .size = (uint32_t)function.code.size,
                                                    .origin = ORIGIN_MOVED });
}

static int scan_records(struct history *history, struct bytes rest)
{
        struct scan scan = { .history = history,
                             .function_offset = history->dump.size - rest.size };
        struct dump_record record;
        int r = 0;

        for (struct bytes body; r == 0 && dump_take_record(&rest, &record, &body);) {
                if (record.type == DUMP_MOVE) {
                        r = scan_move(&scan, &record, body);
                } else if (record.type == DUMP_LOAD) {
                        r = scan_load(&scan, &record, body);
                        scan.function_offset = history->dump.size - rest.size;
                }
        }
        history->dump_size = history->dump.size - rest.size;
        history->losses.unknown = rest.size > 0;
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
        if (!history->dump_path)
                return -ENOMEM;
        history->machine = header.machine;
        history->dump_clock = dump_header_clock(&header);
        history->identity = (struct identity){
                .pid = header.pid,
                .inner_pid = header.pid,
                .timeline = (uint8_t)history->dump_clock,
        };
        return scan_records(history, file);
}

int history_read_from_dump(const struct history *history, const struct version *version,
                           struct function *ret_function)
{
        int r = read_at(history, version->locator, ret_function);

        /* The record has the address from before any move. */
        ret_function->address = version->address;
        return r;
}
