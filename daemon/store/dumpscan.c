/* SPDX-License-Identifier: MIT */
#include "store/dumpscan.h"

#include <elf.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "store/v8lines.h"

struct scan {
        struct dump_scan *result;
        struct timeline *timeline;
        uint64_t file_size;
        uint64_t start, end; /* of the item at hand */
        uint64_t time;       /* of the latest item that had one */
};

static int omit(struct scan *scan, const char *reason)
{
        struct dump_scan *result = scan->result;

        return ARRAY_APPEND(result->omissions, result->n_omissions,
                            (struct omission){ scan->start, scan->end - scan->start, reason });
}

static int add_fact(struct scan *scan, const struct fact *fact)
{
        scan->time = fact->time;
        return timeline_add(scan->timeline, fact);
}

static int scan_damage(struct scan *scan, struct fact gap)
{
        static const char damaged[] = "a torn or malformed record, up to the next whole one";
        struct dump_scan *result = scan->result;

        /* The search for a record may stop at what only looks like one. */
        if (result->n_omissions > 0) {
                const struct omission *last = &result->omissions[result->n_omissions - 1];

                if (last->reason == damaged && last->offset + last->size == scan->start) {
                        scan->start = last->offset;
                        result->n_omissions--;
                        result->losses.counts[LOSS_INVALID]--;
                }
        }

        result->losses.unknown = true;

        /* Damage before a record that we had is part of a buffer that was written twice. */
        bool is_new = result->loads > 0 && (gap.time > 0 || gap.until > scan->time);
        gap.time = gap.until = gap.time ?: scan->time + 1;
        if (is_new && timeline_add(scan->timeline, &gap) < 0)
                return -ENOMEM;
        if (scan->end == scan->file_size)
                return omit(scan, "the file ends in an unfinished or malformed record");
        result->losses.counts[LOSS_INVALID]++;
        return omit(scan, damaged);
}

/* Erlang's header says x86-64 on arm64 too. There this routine of its own has an A64 "ret". */
static bool is_erlang_on_arm64(const struct function *function)
{
        const char *name = (const char *)function->name.data;

        return strcmp(name + (name[0] == '$'), "global::garbage_collect") == 0 &&
               memmem(function->code.data, function->code.size, "\xc0\x03\x5f\xd6", 4);
}

static int scan_function(struct scan *scan, const struct foreign_item *item)
{
        const struct function *function = &item->function;
        struct dump_scan *result = scan->result;

        if (function->code.size == 0)
                return omit(scan, "a function without code");
        if (function->address > UINT64_MAX - function->code.size) {
                result->losses.counts[LOSS_INVALID]++;
                return omit(scan, "a function that runs past the last address");
        }

        if (strcmp((const char *)function->name.data, DUMP_PLACEHOLDER) == 0) {
                struct fact gap =
                        fact_gap(function->address, function->code.size, item->time, item->time);

                return add_fact(scan, &gap);
        }

        if (result->header.machine == EM_X86_64 && is_erlang_on_arm64(function))
                result->header.machine = EM_AARCH64;
        if (v8_names_inlined_scripts(item))
                result->header.flags |= DUMP_FLAG_V8_NAMES_INLINED;

        /* Some writers put the wall clock in the header, so the first function sets the start. */
        if (result->loads++ == 0 || item->time < result->begin)
                result->begin = item->time;
        return add_fact(scan,
                        &(struct fact){ item->time, function->address, .size = function->code.size,
                                        .locator = scan->start, .type = FACT_LOAD });
}

static int scan_lines(struct scan *scan, struct foreign_batch *batch, enum foreign_kind kind,
                      const struct foreign_item *item, struct bytes file)
{
        uint64_t place =
                item->stray_lines.data ? (uint64_t)(item->stray_lines.data - file.data) : 0;
        struct range table;

        int r = foreign_batch_pass(batch, kind, item, place, &table);
        if (r <= 0)
                return r;
        table.start = scan->start;
        table.end = scan->start + 1;
        return rangemap_insert(&scan->result->batched_lines, &table);
}

DEFINE_COMPARE(compare_omissions, struct omission, offset)

static int omit_unmatched(struct scan *scan)
{
        struct dump_scan *result = scan->result;
        int r = 0;

        for (size_t i = 0; r == 0 && i < scan->timeline->n_unmatched; i++) {
                scan->start = scan->timeline->unmatched[i];
                scan->end = scan->start + sizeof(struct dump_record) + sizeof(struct dump_move);
                result->losses.counts[LOSS_UNMATCHED]++;
                r = omit(scan, "a move of code that was not loaded, or past the last address");
        }
        ARRAY_SORT(result->omissions, result->n_omissions, compare_omissions);
        return r;
}

int dump_scan(struct bytes file, struct timeline *timeline, struct dump_scan *result)
{
        struct foreign_batch batch = { 0 };
        struct bytes rest = file;

        int r = dump_take_header(&rest, &result->header);
        if (r < 0)
                return r;

        struct scan scan = { result, timeline, file.size, .end = file.size - rest.size };
        result->whole_size = scan.end;
        while (r == 0 && rest.size > 0) {
                struct foreign_item item;
                enum foreign_kind kind = foreign_take(&result->header, &rest, true, &item);

                scan.start = scan.end;
                scan.end = file.size - rest.size;
                if (kind == FOREIGN_FUNCTION)
                        r = scan_function(&scan, &item);
                if (kind == FOREIGN_MOVE)
                        r = add_fact(&scan,
                                     &(struct fact){ item.time, item.function.address,
                                                     .target = item.target, .locator = scan.start,
                                                     .type = FACT_MOVE });
                if (kind == FOREIGN_UNMAP) {
                        struct fact unmap = foreign_unmap_fact(&item);

                        r = add_fact(&scan, &unmap);
                }
                if (kind == FOREIGN_DAMAGE)
                        r = scan_damage(&scan, item.gap);
                else
                        result->whole_size = scan.end;
                if (r == 0)
                        r = scan_lines(&scan, &batch, kind, &item, file);
        }
        rangemap_deinit(&batch.tables);
        return r ?: timeline_settle(timeline, TIME_NEVER) ?: omit_unmatched(&scan);
}

void dump_scan_deinit(struct dump_scan *scan)
{
        free(scan->omissions);
        rangemap_deinit(&scan->batched_lines);
}

int dump_scan_read(const struct dump_scan *scan, struct bytes file, uint64_t locator,
                   struct buffer *line_storage, struct foreign_item *ret_item)
{
        const struct range *lines = rangemap_at(&scan->batched_lines, locator);
        struct bytes rest = file;

        if (!bytes_skip(&rest, locator) ||
            foreign_take(&scan->header, &rest, true, ret_item) != FOREIGN_FUNCTION)
                return -EBADMSG;
        if (lines)
                foreign_adopt_lines(ret_item,
                                    (struct bytes){ file.data + lines->value, lines->time });
        if (line_storage)
                v8_mend_lines(ret_item, line_storage);
        return line_storage && line_storage->failed ? -ENOMEM : 0;
}
