/* SPDX-License-Identifier: MIT */
#include "store/unread.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "store/counter.h"
#include "store/foreign.h"
#include "wire.h"

#define MEMFD_PREFIX "/memfd:"
/* More than the preload adapter lets wait. */
#define UNREAD_MAX (128 * MIB)

struct reading {
        struct timeline *timeline;
        const struct identity *identity;
        const struct clock_map *clocks;
        struct dump_header header;
        enum clock_kind clock; /* of the stamps */
        uint64_t since, now;   /* on the timeline */
};

static bool is_memfd(int directory_fd, const char *name)
{
        char start[sizeof(MEMFD_PREFIX)] = "";

        return readlinkat(directory_fd, name, start, sizeof(start) - 1) > 0 &&
               strcmp(start, MEMFD_PREFIX) == 0;
}

/* The process may put any file in its place meanwhile, so it is checked before it is opened. */
static int open_if_memfd(int directory_fd, const char *name, uint64_t inode)
{
        CLEANUP(closep) int fd = openat(directory_fd, name, O_PATH | O_CLOEXEC);
        char path[32];
        struct stat status;

        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
        if (fd < 0 || !is_memfd(AT_FDCWD, path) || fstat(fd, &status) < 0 ||
            !S_ISREG(status.st_mode) || status.st_ino != inode)
                return -1;
        return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int open_memfd(uint32_t pid, uint64_t inode)
{
        DIR *directory = opendir(TEXT_PRINT(32, "/proc/%u/fd", pid));
        int fd = -1;

        if (!directory)
                return -1;
        for (const struct dirent *it; fd < 0 && (it = readdir(directory));)
                if (is_memfd(dirfd(directory), it->d_name))
                        fd = open_if_memfd(dirfd(directory), it->d_name, inode);
        closedir(directory);
        return fd;
}

static void take_now(struct reading *reading)
{
        struct anchor now;

        counter_take_anchor(&now);
        reading->now = anchor_get(&now, reading->identity->timeline);
}

static uint64_t date(struct reading *reading, uint64_t stamp)
{
        enum clock_kind from = reading->clock, to = reading->identity->timeline;
        uint64_t time = stamp > 0 && clock_map_relates(reading->clocks, from, to)
                                ? clock_map_convert(reading->clocks, stamp, from, to)
                                : 0;

        /* Such a stamp is lost, or is of another time namespace. */
        if (time < reading->identity->begin || time > reading->now)
                time = anchor_get(&reading->clocks->anchors[reading->clocks->n_anchors - 1], to) +
                       1;
        reading->since = min_u64(reading->since ?: time, time);
        return time;
}

static int add_gap(struct reading *reading, uint64_t address, uint64_t size, uint64_t stamp)
{
        uint64_t time = date(reading, stamp);
        struct fact gap = fact_gap(address, size, time, time);

        return size > 0 ? timeline_add(reading->timeline, &gap) : 0;
}

static int add_records(struct reading *reading, struct bytes rest)
{
        struct foreign_item item;
        enum foreign_kind kind;
        int r = 0;

        while (r == 0 &&
               (kind = foreign_take(&reading->header, &rest, false, &item)) != FOREIGN_PARTIAL) {
                if (kind == FOREIGN_DAMAGE)
                        r = add_gap(reading, item.gap.address, item.gap.size, item.gap.time);
                else if (kind != FOREIGN_OTHER)
                        r = add_gap(reading, item.function.address, item.function.code.size,
                                    item.time);
                if (r == 0 && kind == FOREIGN_MOVE)
                        r = add_gap(reading, item.target, item.function.code.size, item.time);
        }
        return r;
}

static int add_dump(struct reading *reading, const struct sidecar_cursor *cursor)
{
        CLEANUP(closep) int fd = open_memfd(reading->identity->pid, cursor->inode);
        CLEANUP(buffer_deinit) struct buffer copy = { 0 };
        struct foreign_bookmark bookmark;
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0 || (uint64_t)status.st_size == cursor->position)
                return 0;

        take_now(reading);

        uint64_t size = (uint64_t)status.st_size;
        if (size < cursor->position ||
            io_read_at(fd, &reading->header, sizeof(reading->header), 0) < 0)
                return add_gap(reading, 0, UINT64_MAX, 0);

        reading->clock = dump_header_clock(&reading->header);

        uint64_t start = max_u64(cursor->position, reading->header.size);
        if (size <= start)
                return 0;
        if (size - start > UNREAD_MAX || !buffer_extend(&copy, size - start) ||
            io_read_at(fd, copy.data, copy.size, start) < 0)
                return add_gap(reading, 0, UINT64_MAX, 0);

        /* A daemon has freed some. If it is this capture's, that was after we read the sidecar. */
        struct bytes rest = buffer_bytes(&copy);
        if (foreign_read_bookmark(fd, &reading->header, UINT64_MAX, &bookmark) == 0 &&
            bookmark.gap.resume > start)
                bytes_skip(&rest, min_u64(bookmark.gap.resume - start, rest.size));
        return add_records(reading, rest);
}

/* The gap takes in the whole function, and the model then makes as much unknown at the target. */
static int add_move(struct reading *reading, uint64_t address, uint64_t target, uint64_t stamp)
{
        struct fact move = { date(reading, stamp), address, .target = target, .type = FACT_MOVE };

        return add_gap(reading, address, 1, stamp) ?: timeline_add(reading->timeline, &move);
}

static void set_wire_clock(struct reading *reading, uint8_t clock)
{
        reading->clock = clock == WIRE_CLOCK_COUNTER ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC;
}

static int add_wire_record(struct reading *reading, int fd, uint64_t offset)
{
        struct {
                struct wire_record header;
                union {
                        struct wire_load load;
                        uint64_t target;
                };
        } record;
        const struct wire_record *header = &record.header;

        if (io_read_at(fd, &record, sizeof(record), offset) < 0)
                return add_gap(reading, 0, UINT64_MAX, 0);

        set_wire_clock(reading, header->clock);
        switch (header->type) {
        case WIRE_RECORD_LOAD:
                return add_gap(reading, header->address, record.load.code_size, header->time);
        case WIRE_RECORD_MOVE:
                return add_move(reading, header->address, record.target, header->time);
        case WIRE_RECORD_UNLOAD:
        case WIRE_RECORD_PATCH:
                return add_gap(reading, header->address, 1, header->time);
        default:
                return 0;
        }
}

static int add_drops(struct reading *reading, const struct wire_ring *ring,
                     const struct sidecar_cursor *cursor)
{
        int r = 0;

        if (!(ring->flags & WIRE_RING_DROPS) && (ring->dropped_stalled > cursor->dropped_stalled ||
                                                 ring->dropped_refused > cursor->dropped_refused))
                return add_gap(reading, 0, UINT64_MAX, 0);

        for (const struct wire_drop *it = ring->drops; r == 0 && it < ring->drops + WIRE_DROPS_MAX;
             it++) {
                if (it->state <= 1)
                        continue;
                set_wire_clock(reading, it->clock);
                r = it->type == WIRE_DROP_MOVE ? add_move(reading, it->start, it->end, it->first)
                                               : add_gap(reading, it->start,
                                                         excess_u64(it->end, it->start), it->first);
        }
        return r;
}

static int add_ring(struct reading *reading, const struct sidecar_cursor *cursor)
{
        CLEANUP(closep) int fd = open_memfd(reading->identity->pid, cursor->inode);
        uint32_t size = (uint32_t)min_u64(cursor->ring_size, WIRE_RING_MAX);
        struct wire_ring ring;
        int r = 0;

        if (fd < 0 || io_read_at(fd, &ring, sizeof(ring), 0) < 0)
                return 0;
        take_now(reading);

        /* A daemon has dealt with all before the tail, even if it could not commit. */
        uint64_t head = ring.head, start = max_u64(cursor->position, ring.tail);
        for (uint64_t left = min_u64(excess_u64(head, start), size); r == 0 && left > 0;) {
                uint64_t offset = wire_slot_offset(size, head - left), span = WIRE_SLOT_ALIGN;
                struct wire_slot slot;

                /* One without its seal is still being written, so its code has yet to run. */
                if (io_read_at(fd, &slot, sizeof(slot), offset) == 0 &&
                    slot.seal == wire_seal(cursor->stream, head - left)) {
                        bool spilled = slot.flags & WIRE_SLOT_SPILLED;

                        r = add_wire_record(reading, fd,
                                            spilled ? wire_spill_offset(size)
                                                    : offset + sizeof(slot));
                        span = wire_slot_span(spilled ? 0 : slot.record_size);
                }
                left = excess_u64(left, span);
        }

        /* Drops stay lost, so no instant before them may pass for the present. */
        uint64_t since = reading->since;
        r = r ?: add_drops(reading, &ring, cursor);
        reading->since = since;
        return r;
}

int unread_add_gaps(struct timeline *timeline, const struct identity *identity,
                    const struct metadata *meta, struct bytes entries, uint64_t *ret_since)
{
        struct reading reading = { timeline, identity, .clocks = &meta->clocks };
        CLEANUP(freep) struct sidecar_cursor *cursors = NULL;
        size_t n_cursors = 0;
        int r = 0;

        /* The latest of each stream that may hold more. */
        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&entries, &entry);) {
                if (entry.type != SIDECAR_CURSOR)
                        continue;

                struct sidecar_cursor cursor = SIDECAR_BODY(&entry, struct sidecar_cursor);
                for (size_t i = 0; i < n_cursors; i++)
                        if (cursors[i].stream == cursor.stream)
                                cursors[i] = cursors[--n_cursors];
                if ((entry.detail & SIDECAR_CURSOR_OPEN) && cursor.inode != 0)
                        r = ARRAY_APPEND(cursors, n_cursors, cursor);
        }

        for (size_t i = 0; r == 0 && i < n_cursors && meta->clocks.n_anchors > 0; i++)
                r = (cursors[i].ring_size > 0 ? add_ring : add_dump)(&reading, &cursors[i]);
        *ret_since = reading.since;
        return r;
}
