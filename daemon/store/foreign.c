/* SPDX-License-Identifier: MIT */
#include "store/foreign.h"

#include <elf.h>

#include "base/io.h"
#include "store/statistics.h"
#include "wire.h"

#define V8_HEADER_PADDING 0xdeadbeefU
/* V8 and LLVM add to line addresses what was once the offset of the code in perf's ELF files. */
#define OLD_TEXT_OFFSET 0x40
#define V8_TEXT_OFFSET_32 0x34 /* on a 32-bit machine */

int foreign_read_bookmark(int fd, const struct dump_header *header, uint64_t size,
                          struct foreign_bookmark *ret_bookmark)
{
        struct foreign_bookmark *it = ret_bookmark;

        return io_read_at(fd, it, sizeof(*it), header->size) == 0 && it->record.type == DUMP_GAP &&
                               it->gap.resume > header->size && it->gap.resume <= size
                       ? 0
                       : -ENOENT;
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
        bool one_record =
                framing_judge(torn, false, &record) == BELIEVABLE && torn.size <= record.size;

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
        size_t end = framing_seek(*rest, offset + size, rest->size, final ? BELIEVABLE : TOO_SHORT);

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
                enum verdict verdict = framing_judge(next, false, &record);

                if (verdict == BELIEVABLE && record.type == DUMP_DEBUG_INFO &&
                    header->padding == V8_HEADER_PADDING)
                        verdict = framing_measure_v8_lines(next, final, &record);

                bool partial =
                        verdict == TOO_SHORT || (verdict == BELIEVABLE && record.size > next.size);

                if (partial && (!final || rest->size == 0)) {
                        ret_item->wanted =
                                offset + (verdict == TOO_SHORT ? next.size + 1 : record.size);
                        return FOREIGN_PARTIAL;
                }
                if (partial || verdict == IMPOSSIBLE)
                        return skip_damage(rest, offset, 1, final, ret_item);

                size_t tear = framing_find_tear(next, record.size, final);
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
