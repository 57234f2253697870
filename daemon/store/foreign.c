/* SPDX-License-Identifier: MIT */
#include "store/foreign.h"

#include <elf.h>
#include <limits.h>

#include "base/io.h"
#include "store/statistics.h"
#include "wire.h"

#define V8_HEADER_PADDING 0xdeadbeefU
#define V8_RECORD_ALIGN 8
/* V8 and LLVM add to line addresses what was once the offset of the code in perf's ELF files. */
#define OLD_TEXT_OFFSET 0x40
#define V8_TEXT_OFFSET_32 0x34 /* on a 32-bit machine */
#define NAME_AND_PADDING_MAX (128 * KIB)
#define PADDING_MAX 64
#define PID_LIMIT (1U << 22)
/* Over a day of ticks, and six of nanoseconds. */
#define TIME_GAP_MAX (UINT64_C(1) << 49)

enum verdict {
        IMPOSSIBLE,
        TOO_SHORT, /* to tell */
        BELIEVABLE,
};

static enum verdict believe(bool consistent)
{
        return consistent ? BELIEVABLE : IMPOSSIBLE;
}

static enum verdict worse(enum verdict a, enum verdict b)
{
        return a < b ? a : b;
}

/* Each of these sees whether the fixed part of a body agrees with the body's size. */

static enum verdict judge_load(struct bytes front, uint64_t size)
{
        struct dump_load load;

        if (size <= sizeof(load))
                return IMPOSSIBLE;
        if (!bytes_read(&front, &load, sizeof(load)))
                return TOO_SHORT;
        size -= sizeof(load);

        /* A LOAD's type is zero, so after zeros it can be read a byte early: with no name then. */
        bool nameless = front.size > 0 && front.data[0] == '\0';
        return believe(load.code_size < size &&
                       size - load.code_size <= (nameless ? PADDING_MAX : NAME_AND_PADDING_MAX));
}

static enum verdict judge_lines(struct bytes front, uint64_t size)
{
        struct dump_debug_info info;

        if (size < sizeof(info))
                return IMPOSSIBLE;
        if (!bytes_read(&front, &info, sizeof(info)))
                return TOO_SHORT;
        size -= sizeof(info);
        return believe(info.n_lines <= size / (sizeof(struct dump_line) + 1) &&
                       size <= info.n_lines * NAME_AND_PADDING_MAX + PADDING_MAX);
}

static enum verdict judge_unwinding(struct bytes front, uint64_t size)
{
        struct dump_unwinding_info info;

        if (size < sizeof(info))
                return IMPOSSIBLE;
        if (!bytes_read(&front, &info, sizeof(info)))
                return TOO_SHORT;
        size -= sizeof(info);
        return believe(info.header_size <= info.size && info.size <= size &&
                       size - info.size <= PADDING_MAX);
}

static bool is_usual_place(uint32_t pid, uint64_t vma, uint64_t address, uint64_t code_size)
{
        return pid > 0 && pid <= PID_LIMIT && address != 0 && (vma == address || vma == 0) &&
               code_size > 0 && code_size <= FOREIGN_RECORD_MAX;
}

/* Read from a zero byte too early, a LOAD has all its numbers times 256, but no name that long. */
static enum verdict judge_name(struct bytes front, uint64_t record_size, uint64_t code_size)
{
        uint64_t rest =
                sizeof(struct dump_record) + sizeof(struct dump_load) + PADDING_MAX + code_size;
        uint64_t least = record_size - min_u64(rest, record_size);

        if (front.size == 0)
                return TOO_SHORT;
        return believe(!memchr(front.data, '\0', min_u64(least, front.size)));
}

/*
 * Sizes often agree by chance where a record's own fields are read from the wrong offset. So these
 * fields also have to be as all known writers make them.
 */
static enum verdict judge_habits(const struct dump_record *record, struct bytes front)
{
        uint32_t type = record->type;
        union {
                struct dump_load load;
                struct dump_move move;
                struct dump_unwinding_info unwinding;
                struct {
                        struct dump_debug_info info;
                        struct dump_line first;
                };
        } body;

        if (type == DUMP_LOAD && bytes_read(&front, &body, sizeof(body.load)))
                return worse(judge_name(front, record->size, body.load.code_size),
                             believe(is_usual_place(body.load.pid, body.load.vma, body.load.address,
                                                    body.load.code_size)));
        if (type == DUMP_MOVE && bytes_read(&front, &body, sizeof(body.move)))
                return believe(is_usual_place(body.move.pid, body.move.vma, body.move.new_address,
                                              body.move.code_size));
        if (type == DUMP_UNWINDING_INFO && bytes_read(&front, &body, sizeof(body.unwinding)))
                return believe(body.unwinding.size > 0 &&
                               body.unwinding.mapped_size <= body.unwinding.size + PADDING_MAX);
        if (type == DUMP_DEBUG_INFO &&
            bytes_read(&front, &body, sizeof(body.info) + sizeof(body.first)))
                return believe(body.info.address != 0 && body.info.n_lines > 0 &&
                               distance_u64(body.first.address, body.info.address) <=
                                       FOREIGN_RECORD_MAX);
        return TOO_SHORT;
}

/* `seeking`: trust only what has enough in it to tell it from chance. */
static enum verdict judge(struct bytes front, bool seeking, struct dump_record *ret_record)
{
        if (!bytes_read(&front, ret_record, sizeof(*ret_record)))
                return TOO_SHORT;
        if (ret_record->size < sizeof(*ret_record) || ret_record->size > FOREIGN_RECORD_MAX ||
            (seeking && ret_record->time == 0))
                return IMPOSSIBLE;

        uint64_t size = ret_record->size - sizeof(*ret_record);
        enum verdict habits = seeking ? judge_habits(ret_record, front) : BELIEVABLE;
        switch (ret_record->type) {
        case DUMP_LOAD:
                return worse(habits, judge_load(front, size));
        case DUMP_MOVE:
                return worse(habits, believe(size == sizeof(struct dump_move)));
        case DUMP_DEBUG_INFO:
                return worse(habits, judge_lines(front, size));
        case DUMP_UNWINDING_INFO:
                return worse(habits, judge_unwinding(front, size));
        case DUMP_STATISTICS:
                return believe(size >= sizeof(struct statistics) && size <= STATISTICS_SIZE_MAX);
        case DUMP_LINKS:
                return believe(size > 0 && size <= WIRE_LINKS_MAX &&
                               size % sizeof(struct wire_link) == 0);
        case DUMP_GAP:
                return believe(size == sizeof(struct dump_gap));
        case DUMP_UNMAP:
                return believe(size == sizeof(struct wire_dump_unmap));
        default:
                return believe(!seeking && ret_record->type <= FOREIGN_UNKNOWN_TYPE_MAX &&
                               size <= NAME_AND_PADDING_MAX);
        }
}

/* The first offset below `limit` at which a record is at least as likely as `least`, or `limit`. */
static size_t seek(struct bytes bytes, size_t from, size_t limit, enum verdict least)
{
        struct dump_record record;

        for (size_t at = from; at < limit; at++)
                if (judge((struct bytes){ bytes.data + at, bytes.size - at }, true, &record) >=
                    least)
                        return at;
        return limit;
}

int foreign_read_bookmark(int fd, const struct dump_header *header, uint64_t size,
                          struct foreign_bookmark *ret_bookmark)
{
        struct foreign_bookmark *it = ret_bookmark;

        return io_read_at(fd, it, sizeof(*it), header->size) == 0 && it->record.type == DUMP_GAP &&
                               it->gap.resume > header->size && it->gap.resume <= size
                       ? 0
                       : -ENOENT;
}

size_t foreign_find_record(struct bytes bytes)
{
        return seek(bytes, 0, bytes.size, BELIEVABLE);
}

/* A record whose writer was cut short claims bytes of the next, and so seems to end in nonsense. */
size_t foreign_find_tear(struct bytes bytes, size_t size, bool final)
{
        struct bytes after = { bytes.data + size, bytes.size - size };
        struct dump_record torn, next;
        enum verdict verdict = judge(after, true, &next);

        if (verdict == BELIEVABLE || after.size == 0 || (verdict == TOO_SHORT && !final))
                return size;

        /* Code and data can look like a record, but hardly like one that is dated so near. */
        bytes_read_padded(bytes, &torn, sizeof(torn));
        for (size_t at = 1; (at = seek(bytes, at, size, BELIEVABLE)) < size; at++) {
                memcpy(&next, bytes.data + at, sizeof(next));
                if (at < sizeof(torn) || distance_u64(next.time, torn.time) < TIME_GAP_MAX)
                        return at;
        }
        return size;
}

/*
 * V8 14.6 sizes a line table by the right file names, and then writes others. The entries show
 * where it ends, but for its padding.
 */
static enum verdict measure_v8_lines(struct bytes bytes, bool final, struct dump_record *record)
{
        struct bytes body = bytes, after = bytes;
        struct dump_record next;

        body.size = min_u64(body.size, (uint64_t)record->size + PATH_MAX);
        bytes_skip(&body, sizeof(*record));

        size_t end = sizeof(*record) + sizeof(struct dump_debug_info) + dump_parse_lines(body).size;
        size_t limit = min_u64(end + V8_RECORD_ALIGN, bytes.size);
        size_t at = seek(bytes, end, limit, BELIEVABLE);
        bool fits = bytes_skip(&after, record->size) && judge(after, true, &next) == BELIEVABLE;

        if (at < limit && (at < record->size || !fits))
                record->size = (uint32_t)at;
        else if (!fits && !final && after.size < PATH_MAX && record->size <= bytes.size)
                return TOO_SHORT;
        return BELIEVABLE;
}

static void read_unwinding(struct bytes body, struct foreign_item *item)
{
        struct dump_unwinding_info info;

        if (bytes_read(&body, &info, sizeof(info)))
                bytes_take(&body, info.size - info.header_size, &item->raw_eh_frame);
}

/* Whether lines that begin late can be seen to end late too. */
static bool overshoots(struct bytes lines, uint64_t end)
{
        struct dump_line line = { 0 };
        struct bytes file;

        while (bytes_read(&lines, &line, sizeof(line)) && bytes_take_string(&lines, &file))
                continue;
        return line.address > end && line.address - end <= OLD_TEXT_OFFSET;
}

static uint64_t first_line_address(struct bytes lines)
{
        struct dump_line first;

        return bytes_read(&lines, &first, sizeof(first)) ? first.address : 0;
}

uint64_t foreign_line_shift(const struct dump_header *header, const struct dump_load *load,
                            struct bytes lines)
{
        uint64_t first = first_line_address(lines), shifted = load->address + OLD_TEXT_OFFSET;

        if (header->padding == V8_HEADER_PADDING &&
            (header->machine == EM_ARM || header->machine == EM_386))
                return first >= load->address + V8_TEXT_OFFSET_32 ? V8_TEXT_OFFSET_32 : 0;

        /* LLVM's older writer is known by the vma that it leaves out; JITLink, by its lines alone.
         */
        if (header->padding == V8_HEADER_PADDING || load->vma == 0 ||
            (header->flags & DUMP_FLAG_LINES_SHIFTED))
                return first >= shifted ? OLD_TEXT_OFFSET : 0;
        return first == shifted && overshoots(lines, load->address + load->code_size)
                       ? OLD_TEXT_OFFSET
                       : 0;
}

void foreign_adopt_lines(struct foreign_item *item, struct bytes body)
{
        struct function *function = &item->function;
        uint64_t shifted = function->address + OLD_TEXT_OFFSET;

        function->lines = dump_parse_lines(body);
        function->lines_base =
                first_line_address(function->lines) == shifted ? shifted : function->address;
}

int foreign_batch_pass(struct foreign_batch *batch, enum foreign_kind kind,
                       const struct foreign_item *item, uint64_t place, struct range *ret_table)
{
        bool has_lines = item->function.lines.size > 0;
        struct dump_debug_info stray;

        /* A table whose function never came must not go to a later one at that address. */
        if (kind == FOREIGN_DAMAGE ||
            (batch->loading && (has_lines || item->stray_lines.size > 0))) {
                rangemap_deinit(&batch->tables);
                *batch = (struct foreign_batch){ 0 };
        }

        bytes_read_padded(item->stray_lines, &stray, sizeof(stray));
        if (stray.n_lines > 0 && stray.address < UINT64_MAX &&
            rangemap_insert(&batch->tables, &(struct range){ stray.address, stray.address + 1,
                                                             item->stray_lines.size, place }) < 0)
                return -ENOMEM;
        if (kind != FOREIGN_FUNCTION)
                return 0;

        const struct range *table = rangemap_at(&batch->tables, item->function.address);
        batch->loading = true;
        if (!table)
                return 0;
        *ret_table = *table;
        rangemap_remove(&batch->tables, item->function.address);
        return !has_lines;
}

static void read_lines(const struct dump_header *header, struct bytes body,
                       struct foreign_item *item)
{
        struct dump_debug_info info;

        bytes_read_padded(body, &info, sizeof(info));
        item->stray_lines = body; /* until its function comes */
        item->function.lines = dump_parse_lines(body);
        item->function.lines_base = info.address;
        if (header->padding == V8_HEADER_PADDING && bytes_skip(&body, sizeof(info)))
                item->v8_lines = body;
        item->v8_names_inlined = header->flags & DUMP_FLAG_V8_NAMES_INLINED;
}

static bool read_load(const struct dump_header *header, struct bytes body,
                      struct foreign_item *item)
{
        struct function *function = &item->function;
        struct dump_load load;

        bytes_read_padded(body, &load, sizeof(load));
        if (!dump_parse_load(body, function)) {
                item->gap = fact_gap(load.address, load.code_size, item->time, item->time);
                return false;
        }

        item->index = load.index;
        item->raw_eh_frame_address = function->address + align_up(function->code.size, 8);
        function->dump_time = item->time;

        if (function->lines_base == function->address)
                item->stray_lines = (struct bytes){ 0 };
        else
                function->lines = item->v8_lines = (struct bytes){ 0 };
        function->lines_base =
                function->address + foreign_line_shift(header, &load, function->lines);

        /* V8 shifts all its tables. The preload adapter's, in the same dump, need no mending. */
        if (first_line_address(function->lines) == function->address)
                item->v8_lines = (struct bytes){ 0 };
        return true;
}

static void read_move(struct bytes body, struct foreign_item *item)
{
        struct dump_move move;

        bytes_read_padded(body, &move, sizeof(move));
        *item = (struct foreign_item){
                .time = item->time,
                .index = move.index,
                .stray_lines = item->stray_lines,
                .function = { .address = move.old_address, .code.size = move.code_size },
                .target = move.new_address,
        };
}

static void read_gap(struct bytes body, struct foreign_item *item)
{
        struct dump_gap gap;

        bytes_read_padded(body, &gap, sizeof(gap));
        item->gap = fact_gap(gap.address, gap.size, item->time, item->time);
        item->dropped = true;
}

static void read_unmap(struct bytes body, struct foreign_item *item)
{
        struct wire_dump_unmap unmap;

        bytes_read_padded(body, &unmap, sizeof(unmap));
        item->function = (struct function){
                .address = unmap.address,
                .code.size = min_u64(unmap.size, UINT64_MAX - unmap.address),
        };
}

/* `torn` is the damage from the start of its first record. `last`: the file ends with it. */
static struct fact find_gap(struct bytes torn, bool last)
{
        struct dump_record record;
        struct dump_load load;
        bool one_record = judge(torn, false, &record) == BELIEVABLE && torn.size <= record.size;

        if (one_record && record.type == DUMP_LOAD && bytes_skip(&torn, sizeof(record)) &&
            bytes_read(&torn, &load, sizeof(load)))
                return fact_gap(load.address, load.code_size, record.time, record.time);
        /* A writer that was cut off before it named the code had not run it either. */
        return last ? fact_gap(0, 0, 0, 0) : fact_gap_everywhere(0, 0);
}

/* The damage begins at `offset`, and takes at least `size` bytes. */
static enum foreign_kind skip_damage(struct bytes *rest, size_t offset, size_t size, bool final,
                                     struct foreign_item *item)
{
        /* Room that the writer made and never used. Fewer zeros may be the start of a LOAD. */
        bool unused = final && rest->size >= sizeof(struct dump_record) && rest->data[0] == 0 &&
                      memcmp(rest->data, rest->data + 1, rest->size - 1) == 0;
        size_t end = seek(*rest, offset + size, rest->size, final ? BELIEVABLE : TOO_SHORT);

        item->gap = find_gap((struct bytes){ rest->data + offset, end - offset },
                             final && end == rest->size);
        bytes_skip(rest, end);

        struct dump_record next;
        bytes_read_padded(*rest, &next, sizeof(next));
        item->gap.until = item->gap.time ?: next.time ?: TIME_NEVER;
        return unused ? FOREIGN_OTHER : FOREIGN_DAMAGE;
}

enum foreign_kind foreign_take(const struct dump_header *header, struct bytes *rest, bool final,
                               struct foreign_item *ret_item)
{
        struct bytes next = *rest, body = { 0 };
        uint64_t tables = 0;

        *ret_item = (struct foreign_item){ 0 };
        for (;;) {
                size_t offset = rest->size - next.size;
                struct dump_record record;
                enum verdict verdict = judge(next, false, &record);

                if (verdict == BELIEVABLE && record.type == DUMP_DEBUG_INFO &&
                    header->padding == V8_HEADER_PADDING)
                        verdict = measure_v8_lines(next, final, &record);

                bool partial =
                        verdict == TOO_SHORT || (verdict == BELIEVABLE && record.size > next.size);

                if (partial && (!final || rest->size == 0)) {
                        ret_item->wanted =
                                offset + (verdict == TOO_SHORT ? next.size + 1 : record.size);
                        return FOREIGN_PARTIAL;
                }
                if (partial || verdict == IMPOSSIBLE)
                        return skip_damage(rest, offset, 1, final, ret_item);

                size_t tear = foreign_find_tear(next, record.size, final);
                if (tear < record.size)
                        return skip_damage(rest, offset, tear, final, ret_item);

                bool table = record.type == DUMP_DEBUG_INFO || record.type == DUMP_UNWINDING_INFO ||
                             record.type == DUMP_STATISTICS || record.type == DUMP_LINKS;
                if (table && (tables & UINT64_C(1) << record.type)) {
                        *rest = next; /* No function came for the earlier one. */
                        return FOREIGN_OTHER;
                }

                bytes_take(&next, record.size, &body);
                bytes_skip(&body, sizeof(record));
                ret_item->time = record.time;
                if (!table)
                        *rest = next;

                switch (record.type) {
                case DUMP_LOAD:
                        return read_load(header, body, ret_item) ? FOREIGN_FUNCTION
                                                                 : FOREIGN_DAMAGE;
                case DUMP_MOVE:
                        read_move(body, ret_item);
                        return FOREIGN_MOVE;
                case DUMP_UNMAP:
                        read_unmap(body, ret_item);
                        return ret_item->function.code.size > 0 ? FOREIGN_UNMAP : FOREIGN_OTHER;
                case DUMP_GAP:
                        read_gap(body, ret_item);
                        return FOREIGN_DAMAGE;
                case DUMP_DEBUG_INFO:
                        read_lines(header, body, ret_item);
                        break;
                case DUMP_UNWINDING_INFO:
                        read_unwinding(body, ret_item);
                        break;
                case DUMP_STATISTICS:
                        ret_item->function.statistics = body;
                        break;
                case DUMP_LINKS:
                        ret_item->function.links = body;
                        break;
                default:
                        return FOREIGN_OTHER;
                }
                tables |= UINT64_C(1) << record.type;
        }
}
