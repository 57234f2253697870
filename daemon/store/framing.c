/* SPDX-License-Identifier: MIT */
#include "store/framing.h"

#include <limits.h>

#include "store/statistics.h"
#include "wire.h"

#define V8_RECORD_ALIGN 8

#define NAME_AND_PADDING_MAX (128 * KIB)
#define PADDING_MAX 64
#define PID_LIMIT (1U << 22)
/* Over a day of ticks, and six of nanoseconds. */
#define TIME_GAP_MAX (UINT64_C(1) << 49)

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

enum verdict framing_judge(struct bytes front, bool seeking, struct dump_record *ret_record)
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

size_t framing_seek(struct bytes bytes, size_t from, size_t limit, enum verdict least)
{
        struct dump_record record;

        for (size_t at = from; at < limit; at++)
                if (framing_judge((struct bytes){ bytes.data + at, bytes.size - at }, true,
                                  &record) >= least)
                        return at;
        return limit;
}

size_t framing_find_record(struct bytes bytes)
{
        return framing_seek(bytes, 0, bytes.size, BELIEVABLE);
}

/* A record whose writer was cut short claims bytes of the next, and so seems to end in nonsense. */
size_t framing_find_tear(struct bytes bytes, size_t size, bool final)
{
        struct bytes after = { bytes.data + size, bytes.size - size };
        struct dump_record torn, next;
        enum verdict verdict = framing_judge(after, true, &next);

        if (verdict == BELIEVABLE || after.size == 0 || (verdict == TOO_SHORT && !final))
                return size;

        /* Code and data can look like a record, but hardly like one that is dated so near. */
        bytes_read_padded(bytes, &torn, sizeof(torn));
        for (size_t at = 1; (at = framing_seek(bytes, at, size, BELIEVABLE)) < size; at++) {
                memcpy(&next, bytes.data + at, sizeof(next));
                if (at < sizeof(torn) || distance_u64(next.time, torn.time) < TIME_GAP_MAX)
                        return at;
        }
        return size;
}

enum verdict framing_measure_v8_lines(struct bytes bytes, bool final, struct dump_record *record)
{
        struct bytes body = bytes, after = bytes;
        struct dump_record next;

        body.size = min_u64(body.size, (uint64_t)record->size + PATH_MAX);
        bytes_skip(&body, sizeof(*record));

        size_t end = sizeof(*record) + sizeof(struct dump_debug_info) + dump_parse_lines(body).size;
        size_t limit = min_u64(end + V8_RECORD_ALIGN, bytes.size);
        size_t at = framing_seek(bytes, end, limit, BELIEVABLE);
        bool fits =
                bytes_skip(&after, record->size) && framing_judge(after, true, &next) == BELIEVABLE;

        if (at < limit && (at < record->size || !fits))
                record->size = (uint32_t)at;
        else if (!fits && !final && after.size < PATH_MAX && record->size <= bytes.size)
                return TOO_SHORT;
        return BELIEVABLE;
}
