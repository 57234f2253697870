/* SPDX-License-Identifier: MIT */
#include "store/foreign.h"

#define V8_HEADER_PADDING 0xdeadbeefU
/* V8 and LLVM add to line addresses what was once the offset of the code in perf's ELF files. */
#define OLD_TEXT_OFFSET 0x40
#define NAME_AND_PADDING_MAX (128 * KIB)
#define PADDING_MAX 64
#define UNKNOWN_TYPE_MAX 255

enum verdict {
        IMPOSSIBLE,
        TOO_SHORT, /* to tell */
        BELIEVABLE,
};

static enum verdict believe(bool consistent)
{
        return consistent ? BELIEVABLE : IMPOSSIBLE;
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
        return believe(load.code_size < size && size - load.code_size <= NAME_AND_PADDING_MAX);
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

/* `seeking`: trust only the types that have enough in them to tell them from chance. */
static enum verdict judge(struct bytes front, bool seeking, struct dump_record *ret_record)
{
        if (!bytes_read(&front, ret_record, sizeof(*ret_record)))
                return TOO_SHORT;
        if (ret_record->size < sizeof(*ret_record) || ret_record->size > FOREIGN_RECORD_MAX ||
            (seeking && ret_record->time == 0))
                return IMPOSSIBLE;

        uint64_t size = ret_record->size - sizeof(*ret_record);
        switch (ret_record->type) {
        case DUMP_LOAD:
                return judge_load(front, size);
        case DUMP_MOVE:
                return believe(size == sizeof(struct dump_move));
        case DUMP_DEBUG_INFO:
                return judge_lines(front, size);
        case DUMP_UNWINDING_INFO:
                return judge_unwinding(front, size);
        default:
                return believe(!seeking && ret_record->type <= UNKNOWN_TYPE_MAX &&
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

size_t foreign_find_record(struct bytes bytes)
{
        return seek(bytes, 0, bytes.size, BELIEVABLE);
}

/* A record whose writer was cut short claims bytes of the next, and so seems to end in nonsense. */
static bool is_torn(struct bytes bytes, size_t size)
{
        struct bytes after = { bytes.data + size, bytes.size - size };
        struct dump_record next;

        return judge(after, false, &next) == IMPOSSIBLE && seek(bytes, 1, size, BELIEVABLE) < size;
}

static void read_unwinding(struct bytes body, struct foreign_item *item)
{
        struct dump_unwinding_info info;

        if (bytes_read(&body, &info, sizeof(info)))
                bytes_take(&body, info.size - info.header_size, &item->raw_eh_frame);
}

static bool read_load(const struct dump_header *header, struct bytes body,
                      struct foreign_item *item)
{
        struct function *function = &item->function;
        struct bytes lines = function->lines;
        struct dump_line first;
        struct dump_load load;

        if (!dump_parse_load(body, function) || !bytes_read(&body, &load, sizeof(load)))
                return false;

        item->index = load.index;
        item->raw_eh_frame_address = function->address + align_up(function->code.size, 8);
        function->dump_time = item->time;
        function->lines_base = function->address;

        /* LLVM is known by the vma that it leaves out. */
        if ((header->padding == V8_HEADER_PADDING || load.vma == 0) &&
            bytes_read(&lines, &first, sizeof(first)) &&
            first.address >= function->address + OLD_TEXT_OFFSET)
                function->lines_base += OLD_TEXT_OFFSET;
        return true;
}

static void read_move(struct bytes body, struct foreign_item *item)
{
        struct dump_move move;

        bytes_read_padded(body, &move, sizeof(move));
        *item = (struct foreign_item){
                .time = item->time,
                .index = move.index,
                .function = { .address = move.old_address, .code.size = move.code_size },
                .target = move.new_address,
        };
}

static enum foreign_kind skip_damage(struct bytes *rest, size_t from, bool final)
{
        bytes_skip(rest, seek(*rest, from, rest->size, final ? BELIEVABLE : TOO_SHORT));
        return FOREIGN_DAMAGE;
}

enum foreign_kind foreign_take(const struct dump_header *header, struct bytes *rest, bool final,
                               struct foreign_item *ret_item)
{
        struct bytes next = *rest, body;
        unsigned tables = 0;

        *ret_item = (struct foreign_item){ 0 };
        for (;;) {
                size_t offset = rest->size - next.size;
                struct dump_record record;
                enum verdict verdict = judge(next, false, &record);
                bool partial =
                        verdict == TOO_SHORT || (verdict == BELIEVABLE && record.size > next.size);

                if (partial && (!final || rest->size == 0)) {
                        ret_item->wanted =
                                offset + (verdict == TOO_SHORT ? next.size + 1 : record.size);
                        return FOREIGN_PARTIAL;
                }
                if (partial || verdict == IMPOSSIBLE || is_torn(next, record.size))
                        return skip_damage(rest, offset + 1, final);

                bool table = record.type == DUMP_DEBUG_INFO || record.type == DUMP_UNWINDING_INFO;
                if (table && (tables & 1U << record.type)) {
                        *rest = next; /* No function came for the earlier one. */
                        return FOREIGN_OTHER;
                }

                dump_take_record(&next, &record, &body);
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
                case DUMP_DEBUG_INFO:
                        ret_item->function.lines = dump_parse_lines(body);
                        break;
                case DUMP_UNWINDING_INFO:
                        read_unwinding(body, ret_item);
                        break;
                default:
                        return FOREIGN_OTHER;
                }
                tables |= 1U << record.type;
        }
}
