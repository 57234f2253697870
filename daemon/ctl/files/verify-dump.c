/* SPDX-License-Identifier: MIT */
#include "ctl/files/verify-dump.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/rangemap.h"
#include "base/text.h"
#include "store/foreign.h"
#include "store/perfmap.h"

/* More than framing_find_record() needs to see of a record. */
#define GLIMPSE_SIZE 64
#define EH_FRAME_HDR_VERSION 1

/* A record that waits for its load. */
struct table {
        uint64_t offset; /* 0: there is none */
        uint64_t address;
        uint64_t mapped_size;
        struct bytes lines;
};

struct check {
        struct verification *result;
        struct bytes file;
        struct dump_header header;
        uint64_t offset; /* of the record at hand */
        uint64_t last_time;
        struct table lines, unwinding;
        struct rangemap indexes; /* as addresses, with the pid as time and the offset as value */
        struct rangemap code;    /* that no later load has overlapped, with the offset as value */
        struct buffer scratch;
};

#define FLAW_AT(check, offset, flaw, ...)                                                          \
        flaws_add(&(check)->result->flaws, flaw, offset, __VA_ARGS__)
#define FLAW(check, flaw, ...) FLAW_AT(check, (check)->offset, flaw, __VA_ARGS__)

static void check_deinit(struct check *check)
{
        rangemap_deinit(&check->indexes);
        rangemap_deinit(&check->code);
        buffer_deinit(&check->scratch);
}

static void replace_table(struct check *check, struct table *table, struct table next)
{
        if (table->offset != 0)
                FLAW_AT(check, table->offset, FLAW_TABLE_UNUSED, "a table that no load follows");
        *table = next;
}

static void check_debug_info(struct check *check, struct bytes body)
{
        struct function function = { .lines = dump_parse_lines(body) };
        struct dump_debug_info info;
        uint64_t n_whole = 0;
        struct line line;

        if (!bytes_read(&body, &info, sizeof(info))) {
                FLAW(check, FLAW_MALFORMED, "a line table that is too short for its fields");
                return;
        }
        for (struct bytes rest = function.lines; function_next_line(&function, &rest, &line);)
                n_whole++;
        if (n_whole < info.n_lines)
                FLAW(check, FLAW_MALFORMED,
                     "a line table that claims %" PRIu64 " entries, and holds %" PRIu64,
                     info.n_lines, n_whole);
        replace_table(check, &check->lines,
                      (struct table){ check->offset, info.address, .lines = function.lines });
}

static void check_lines(struct check *check, const struct dump_load *load)
{
        uint64_t offset = check->lines.offset, first = 0, last = 0, n_lines = 0;
        uint64_t start = load->address, end = start + load->code_size;
        bool outside = false, unsorted = false, same_file = false;
        struct bytes rest = check->lines.lines, file;

        if (check->lines.address != start) {
                FLAW_AT(check, offset, FLAW_LINES_MISPLACED,
                        "lines for 0x%" PRIx64 ", but the next load is at 0x%" PRIx64,
                        check->lines.address, start);
                return;
        }

        uint64_t shift = foreign_line_shift(&check->header, load, rest);
        if (shift != 0) {
                FLAW_AT(check, offset, FLAW_LINES_SHIFTED,
                        "line addresses with 0x%" PRIx64 " added", shift);
                return;
        }

        for (struct dump_line line;
             bytes_read(&rest, &line, sizeof(line)) && bytes_take_string(&rest, &file);) {
                if (n_lines++ == 0)
                        first = line.address;
                outside |= line.address < start || line.address > end;
                unsorted |= line.address < last;
                same_file |= file.size == 1 && file.data[0] == 0xff;
                last = line.address;
        }

        if (outside)
                FLAW_AT(check, offset, FLAW_LINES_OUTSIDE, "a line outside its function");
        if (unsorted)
                FLAW_AT(check, offset, FLAW_LINES_UNSORTED, "lines that are not sorted by address");
        if (same_file)
                FLAW_AT(check, offset, FLAW_LINES_SAME_FILE, "\\xff for a repeated file name");
        if (n_lines > 0 && first > start)
                FLAW_AT(check, offset, FLAW_LINES_LATE, "lines that begin after the first byte");
        if (n_lines > 0 && last < end)
                FLAW_AT(check, offset, FLAW_LINES_OPEN, "lines with no entry at the code's end");
}

static void check_unwinding_info(struct check *check, struct bytes body)
{
        struct dump_unwinding_info info;

        if (!bytes_read(&body, &info, sizeof(info)) || info.size > body.size ||
            info.header_size > info.size) {
                FLAW(check, FLAW_MALFORMED, "an unwind table whose sizes do not fit its record");
                return;
        }

        /* An .eh_frame begins with a length, which is never odd. V8 writes a header alone. */
        bool has_frames = info.size > info.header_size;
        if (has_frames && info.header_size > 0 && body.data[0] == EH_FRAME_HDR_VERSION)
                FLAW(check, FLAW_UNWIND_ORDER, "an unwind table that begins with .eh_frame_hdr");
        if (has_frames && info.mapped_size == 0)
                FLAW(check, FLAW_UNWIND_UNMAPPED, "an unwind table with a mapped size of 0");
        replace_table(check, &check->unwinding,
                      (struct table){ check->offset, .mapped_size = info.mapped_size });
}

static void remember(struct rangemap *map, const struct range *range)
{
        if (range->start < range->end)
                xrangemap_insert(map, range);
}

static void check_index(struct check *check, const struct dump_load *load)
{
        struct range index = { load->index, load->index + 1, load->pid, check->offset };
        const struct range *earlier = rangemap_first_in(&check->indexes, index.start, index.end);

        if (earlier && earlier->time == load->pid)
                FLAW(check, FLAW_INDEX_REUSED,
                     "a load with the index %" PRIu64 " of the one at offset %" PRIu64, load->index,
                     earlier->value);
        if (earlier)
                rangemap_remove(&check->indexes, index.start);
        remember(&check->indexes, &index);
}

static void check_neighbours(struct check *check, const struct dump_load *load)
{
        struct range code = { load->address, load->address + load->code_size,
                              .value = check->offset };
        uint64_t mapped_size = check->unwinding.mapped_size;
        const struct range *other;

        rangemap_remove_all_in(&check->code, code.start, code.end);

        other = rangemap_first_in(&check->code, code.end,
                                  code.start + align_up(load->code_size, 8) + mapped_size);
        if (other && mapped_size > 0)
                FLAW_AT(check, check->unwinding.offset, FLAW_UNWIND_TAIL,
                        "an unwind table that reaches the function loaded at offset %" PRIu64,
                        other->value);
        remember(&check->code, &code);
}

static void check_name(struct check *check, struct bytes name)
{
        check->scratch.size = 0;
        text_append_escaped(&check->scratch, (const char *)name.data, name.size);
        exit_unless_allocated(!check->scratch.failed);
        if (name.size == 0 || check->scratch.size != name.size)
                FLAW(check, FLAW_NAME,
                     "a name that is empty, or has control characters or malformed UTF-8");
}

static void check_load(struct check *check, struct bytes body)
{
        struct dump_load load;
        struct bytes name;

        if (!bytes_read(&body, &load, sizeof(load)) || !bytes_take_string(&body, &name)) {
                FLAW(check, FLAW_MALFORMED, "a load that ends before its name does");
                return;
        }
        if (load.code_size > body.size) {
                FLAW(check, FLAW_MALFORMED,
                     "a load that claims %" PRIu64 " bytes of code, and holds %zu", load.code_size,
                     body.size);
                return;
        }
        if (load.address > UINT64_MAX - load.code_size) {
                FLAW(check, FLAW_MALFORMED, "a load that runs past the last address");
                return;
        }

        check->result->loads++;
        check_name(check, name);
        if (load.code_size == 0)
                FLAW(check, FLAW_NO_CODE, "a load without code");
        else if (load.code_size < body.size)
                FLAW(check, FLAW_PADDED_LOAD, "a load with %" PRIu64 " bytes of padding",
                     body.size - load.code_size);
        if (load.tid == 0)
                FLAW(check, FLAW_NO_THREAD, "a load whose tid is 0");
        if (load.pid != check->header.pid)
                FLAW(check, FLAW_OTHER_PID, "a load for pid %u in the file of pid %u", load.pid,
                     check->header.pid);
        if (check->lines.offset != 0)
                check_lines(check, &load);
        check_index(check, &load);
        check_neighbours(check, &load);
}

static void check_move(struct check *check, struct bytes body)
{
        struct dump_move move;

        if (!bytes_read(&body, &move, sizeof(move)))
                FLAW(check, FLAW_MALFORMED, "a move that is too short for its fields");
        else if (!rangemap_first_in(&check->indexes, move.index, move.index + 1))
                FLAW(check, FLAW_MOVE_UNMATCHED,
                     "a move of index %" PRIu64 ", which was not loaded", move.index);
        else
                FLAW(check, FLAW_MOVE, "a move");
}

static void check_record(struct check *check, const struct dump_record *record, struct bytes body,
                         bool last)
{
        if (record->type == DUMP_LOAD || record->type == DUMP_MOVE) {
                if (record->time < check->last_time)
                        FLAW(check, FLAW_OUT_OF_ORDER, "a record dated before the one ahead of it");
                check->last_time = record->time;
        }
        if (body.size == 0 && !last && record->type != DUMP_CLOSE) {
                FLAW(check, FLAW_EARLY_END, "a record of type %u without a body", record->type);
                return;
        }

        switch (record->type) {
        case DUMP_LOAD:
                check_load(check, body);
                check->lines = check->unwinding = (struct table){ 0 };
                break;
        case DUMP_MOVE:
                check_move(check, body);
                break;
        case DUMP_DEBUG_INFO:
                check_debug_info(check, body);
                break;
        case DUMP_UNWINDING_INFO:
                check_unwinding_info(check, body);
                break;
        case DUMP_CLOSE:
                if (last)
                        FLAW(check, FLAW_CLOSE, "a close record");
                else
                        FLAW(check, FLAW_EARLY_CLOSE, "a close record that is not the last");
                break;
        default:
                FLAW(check, FLAW_UNKNOWN_RECORD, "a record of the unknown type %u", record->type);
        }
}

static bool begins_with_record(struct bytes bytes)
{
        return framing_find_record(
                       (struct bytes){ bytes.data, min_u64(bytes.size, GLIMPSE_SIZE) }) == 0;
}

/* Moves on from the damage that `rest` begins with, by `least` or more, to a whole record. */
static void skip_damage(struct bytes *rest, size_t least)
{
        struct dump_record record;
        struct bytes after, body;

        bytes_skip(rest, least - 1);
        do {
                bytes_skip(rest, 1);
                bytes_skip(rest, framing_find_record(*rest));
                after = *rest;
        } while (rest->size > 0 && !dump_take_record(&after, &record, &body));
}

static void check_damage(struct check *check, struct bytes *rest, size_t least)
{
        struct dump_record record = { 0 };
        size_t left = rest->size;
        bool has_header = bytes_read(&(struct bytes){ rest->data, left }, &record, sizeof(record));
        bool known = record.type <= DUMP_UNWINDING_INFO && record.size >= sizeof(record);

        skip_damage(rest, least);
        size_t size = left - rest->size;

        if (!has_header)
                FLAW(check, FLAW_CUT_SHORT, "the file ends %zu bytes into a record", left);
        else if (known && rest->size == 0 && record.size > left)
                FLAW(check, FLAW_CUT_SHORT, "the file ends %zu bytes into a record of %u", left,
                     record.size);
        else if (known)
                FLAW(check, FLAW_TORN, "a record of %u bytes breaks off after %zu", record.size,
                     size);
        else
                FLAW(check, FLAW_GARBAGE, "%zu bytes that are no record (type %u, size %u)", size,
                     record.type, record.size);
        check->lines = check->unwinding = (struct table){ 0 };
}

static void check_records(struct check *check, struct bytes rest)
{
        struct bytes content = rest;

        /* Code may end in zeros too, so these count as a tail only between records. */
        while (content.size > 0 && content.data[content.size - 1] == 0)
                content.size--;
        size_t n_zeros = rest.size - content.size;

        while (rest.size > n_zeros) {
                struct bytes after = rest, body;
                struct dump_record record;

                check->offset = check->file.size - rest.size;
                if (!dump_take_record(&after, &record, &body) ||
                    (record.type > FOREIGN_UNKNOWN_TYPE_MAX && !begins_with_record(after))) {
                        check_damage(check, &rest, 1);
                        continue;
                }

                size_t tear = framing_find_tear(rest, record.size, true);
                if (tear < record.size) {
                        check_damage(check, &rest, tear);
                        continue;
                }
                rest = after;
                check_record(check, &record, body, rest.size <= n_zeros);
        }

        check->offset = check->file.size - rest.size;
        if (rest.size >= sizeof(struct dump_record))
                FLAW(check, FLAW_ZERO_TAIL, "%zu zeros after the last record", rest.size);
        else if (rest.size > 0)
                check_damage(check, &rest, 1);
        replace_table(check, &check->lines, (struct table){ 0 });
        replace_table(check, &check->unwinding, (struct table){ 0 });
}

static const char *describe_other_file(struct bytes file)
{
        if (file.size == 0)
                return "the file is empty";
        if (perf_map_recognize(file))
                return "this is a perf map, for 'jitdumpctl import'";
        return "the file does not begin with a jitdump's magic number";
}

static bool check_header(struct check *check, struct bytes *rest)
{
        struct dump_header *header = &check->header;

        bytes_read_padded(*rest, header, sizeof(*header));
        if (header->magic == DUMP_MAGIC_BIG_ENDIAN) {
                FLAW(check, FLAW_BIG_ENDIAN, "the file is big-endian");
                return false;
        }
        if (header->magic != DUMP_MAGIC) {
                FLAW(check, FLAW_NOT_A_DUMP, "%s", describe_other_file(*rest));
                return false;
        }
        if (dump_take_header(rest, header) < 0) {
                FLAW(check, FLAW_NOT_A_DUMP, "the header is cut short, or its size is wrong");
                return false;
        }

        check->result->clock = dump_header_clock(header);
        if (header->version > DUMP_VERSION)
                FLAW_AT(check, offsetof(struct dump_header, version), FLAW_HEADER_REFUSED,
                        "the version is %u", header->version);
        if (header->size > sizeof(*header))
                FLAW_AT(check, offsetof(struct dump_header, size), FLAW_LONG_HEADER,
                        "a header of %u bytes", header->size);
        if (header->flags & ~(uint64_t)DUMP_FLAG_ARCH_TIMESTAMP)
                FLAW_AT(check, offsetof(struct dump_header, flags), FLAW_HEADER_REFUSED,
                        "the flags, 0x%" PRIx64 ", have an unknown bit", header->flags);
        if (header->flags & DUMP_FLAG_ARCH_TIMESTAMP)
                FLAW_AT(check, offsetof(struct dump_header, flags), FLAW_TSC, "times are ticks");
        return true;
}

void verify_dump(struct bytes file, struct verification *verification)
{
        CLEANUP(check_deinit) struct check check = { .result = verification, .file = file };

        if (check_header(&check, &file))
                check_records(&check, file);
}
