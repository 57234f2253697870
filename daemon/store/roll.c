/* SPDX-License-Identifier: MIT */
#include "store/roll.h"

#include <fcntl.h>

#include "base/macro.h"
#include "store/dumpfile.h"
#include "store/statedir.h"

#define FIRST_RECORD sizeof(struct dump_header)
#define HEAD_SIZE                                                                                  \
        (sizeof(struct sidecar_header) + sizeof(struct sidecar_entry_header) +                     \
         sizeof(struct identity))

static bool is_first_half(const struct roll *roll)
{
        return roll->checkpoint.start > 0;
}

static int duplicate(int fd, int *ret_fd)
{
        return fd >= 0 && (*ret_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 ? negative_errno() : 0;
}

int roll_begin(struct roll *roll, const char *path, const struct writer *writer,
               const struct checkpoint *checkpoint)
{
        roll->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (roll->dir_fd < 0)
                return negative_errno();
        if (!checkpoint)
                return duplicate(writer->dump_fd, &roll->from_dump)
                               ?: duplicate(writer->marker_fd, &roll->dump_fd);

        roll->checkpoint = *checkpoint;
        roll->sidecar_done = checkpoint->start;
        roll->relocation.end = checkpoint->end;
        roll->relocation.shift = checkpoint->start - HEAD_SIZE;
        roll->header = (struct sidecar_header){ .version = SIDECAR_VERSION,
                                                .size = sizeof(roll->header),
                                                .rolls = writer->rolls + 1,
                                                .whole_since = checkpoint->head.time };
        memcpy(roll->header.magic, SIDECAR_MAGIC, sizeof(roll->header.magic));
        return duplicate(writer->sidecar_fd, &roll->from_sidecar)
                       ?: duplicate(writer->dump_fd, &roll->from_dump);
}

static int create_files(struct roll *roll)
{
        CLEANUP(buffer_deinit) struct buffer head = { 0 };
        uint8_t old[HEAD_SIZE];
        struct identity identity;

        int r = io_read_at(roll->from_sidecar, old, sizeof(old), 0)
                        ?: sidecar_read_identity((struct bytes){ old, sizeof(old) }, &identity);
        if (r < 0)
                return r;
        buffer_append(&head, &roll->header, sizeof(roll->header));
        sidecar_append(&head, SIDECAR_IDENTITY, 0, &identity, sizeof(identity));
        if (head.failed)
                return -ENOMEM;

        r = roll->sidecar_fd =
                writer_open_file(roll->dir_fd, STATEDIR_NEXT_SIDECAR, O_CREAT | O_TRUNC);
        if (r >= 0 && roll->from_dump >= 0)
                r = roll->dump_fd = writer_open_file(
                        roll->dir_fd, STATEDIR_ROLLING_DUMP(roll->header.rolls), O_CREAT | O_TRUNC);
        return r < 0 ? r : io_write_at(roll->sidecar_fd, head.data, head.size, 0);
}

/* `offset` is the entry's in the old sidecar. */
static int move_load(struct roll *roll, const struct sidecar_entry *entry, uint64_t offset,
                     struct sidecar_load *load)
{
        struct relocation *relocation = &roll->relocation;
        struct range range = { load->address, sum_u64(load->address, load->code_size),
                               .value = offset - relocation->shift };

        if (!extents_map(&roll->extents, load->dump_offset, load->dump_size, &load->dump_offset))
                return -EAGAIN;
        if ((entry->type == SIDECAR_RESTATED && load->time == 0) ||
            sidecar_is_marked(entry, SIDECAR_SECTION_OBSERVED))
                return 0;

        /* A copy of inherited code may follow the function that has replaced it. */
        bool replaced = entry->type == SIDECAR_LOAD && entry->detail == ORIGIN_INHERITED &&
                        rangemap_first_in(&relocation->functions, range.start, range.end);
        int r = sidecar_is_marked(entry, SIDECAR_SECTION_BYTECODE)
                        ? 0
                        : rangemap_cover(&relocation->names, range.start, range.end);
        if (r < 0 || replaced || offset >= relocation->end)
                return r;
        return rangemap_assign(&relocation->functions, range);
}

static void move_checkpoint(struct roll *roll, struct sidecar_checkpoint *checkpoint)
{
        checkpoint->offset -= roll->relocation.shift;
        checkpoint->previous = checkpoint->previous > roll->checkpoint.head.offset
                                       ? checkpoint->previous - roll->relocation.shift
                                       : 0;
        checkpoint->dump_size = extents_size(&roll->extents, checkpoint->dump_size);
        roll->header.checkpoint = checkpoint->offset;
}

/* Mends the offsets in entries that were read from `sidecar_done` on. */
static int move_entries(struct roll *roll, struct buffer *entries)
{
        struct bytes rest = buffer_bytes(entries);
        int r = 0;

        for (struct sidecar_entry entry; r == 0 && sidecar_take_entry(&rest, &entry);) {
                size_t at = (size_t)(entry.body.data - entries->data), size;
                union {
                        struct sidecar_load load;
                        struct sidecar_commit commit;
                        struct sidecar_checkpoint checkpoint;
                } body;

                bytes_read_padded(entry.body, &body, sizeof(body));
                size = min_u64(entry.body.size, sizeof(body));
                if (sidecar_has_records(&entry)) {
                        r = move_load(roll, &entry,
                                      roll->sidecar_done + at - sizeof(struct sidecar_entry_header),
                                      &body.load);
                } else if (entry.type == SIDECAR_COMMIT) {
                        body.commit.dump_size = extents_size(&roll->extents, body.commit.dump_size);
                } else if (entry.type == SIDECAR_CHECKPOINT) {
                        move_checkpoint(roll, &body.checkpoint);
                        /* Its own entries are next. */
                        rest = buffer_bytes(entries);
                        bytes_skip(&rest, at + sizeof(body.checkpoint));
                }
                buffer_set(entries, at, &body, size);
        }
        return r;
}

static int copy_extents(struct roll *roll, uint64_t dump_size)
{
        int r = 0;

        for (size_t i = 0; r == 0 && i < roll->extents.count; i++) {
                const struct extent *it = &roll->extents.all[i];
                uint64_t start = max_u64(it->start, roll->dump_done);

                r = io_copy(roll->from_dump, start, excess_u64(min_u64(it->end, dump_size), start),
                            roll->dump_fd, it->position + start - it->start);
        }
        return r;
}

static int copy_out(struct roll *roll, uint64_t sidecar_size, uint64_t dump_size)
{
        CLEANUP(buffer_deinit) struct buffer entries = { 0 };
        size_t size = sidecar_size - roll->sidecar_done;

        /* It had no dump when the roll began. */
        if (dump_size > 0 && roll->from_dump < 0)
                return -EAGAIN;
        if (size == 0)
                return 0;
        if (!buffer_extend(&entries, size))
                return -ENOMEM;

        int r = io_read_at(roll->from_sidecar, entries.data, size, roll->sidecar_done);
        if (r == 0 && roll->sidecar_fd < 0)
                r = extents_init(&roll->extents, buffer_bytes(&entries),
                                 roll->checkpoint.head.dump_size)
                            ?: create_files(roll);
        return r ?: move_entries(roll, &entries)
                 ?: copy_extents(roll, dump_size)
                 ?: io_write_at(roll->sidecar_fd, entries.data, size,
                                roll->sidecar_done - roll->relocation.shift);
}

/* Profilers stop at a record of no size, so the first is written last. */
static int copy_back(struct roll *roll, uint64_t size)
{
        const struct dump_record none = { 0 };
        uint64_t second = min_u64(FIRST_RECORD + sizeof(none), size);

        if (roll->dump_done > 0)
                return io_copy(roll->from_dump, roll->dump_done, size - roll->dump_done,
                               roll->dump_fd, roll->dump_done);

        /* The old sidecar must not come back once its dump is gone. */
        int r = roll->durable && fsync(roll->dir_fd) < 0
                        ? negative_errno()
                        : io_write_at(roll->dump_fd, &none, second - FIRST_RECORD, FIRST_RECORD);
        if (r == 0 && ftruncate(roll->dump_fd, (off_t)size) < 0)
                r = negative_errno();
        return r ?: io_copy(roll->from_dump, second, size - second, roll->dump_fd, second)
                 ?: io_copy(roll->from_dump, FIRST_RECORD, second - FIRST_RECORD, roll->dump_fd,
                            FIRST_RECORD);
}

int roll_copy(struct roll *roll, uint64_t sidecar_size, uint64_t dump_size)
{
        int r = is_first_half(roll) ? copy_out(roll, sidecar_size, dump_size)
                                    : copy_back(roll, dump_size);
        if (r < 0)
                return r;

        if (roll->durable && ((roll->dump_fd >= 0 && fdatasync(roll->dump_fd) < 0) ||
                              (roll->sidecar_fd >= 0 && fdatasync(roll->sidecar_fd) < 0)))
                return negative_errno();
        roll->durable = false;
        roll->sidecar_done = sidecar_size;
        roll->dump_done = dump_size;
        return 0;
}

int roll_switch(struct roll *roll, struct writer *writer)
{
        if (!is_first_half(roll)) {
                if (unlinkat(roll->dir_fd, STATEDIR_ROLLING_DUMP(writer->rolls), 0) < 0)
                        return negative_errno();
                closep(&writer->dump_fd);
                writer->dump_fd = steal_fd(&writer->marker_fd);
                return 0;
        }

        int r = io_write_at(roll->sidecar_fd, &roll->header, sizeof(roll->header), 0);
        if (r < 0)
                return r;
        if (renameat(roll->dir_fd, STATEDIR_NEXT_SIDECAR, roll->dir_fd, STATEDIR_SIDECAR) < 0)
                return negative_errno();

        closep(&writer->sidecar_fd);
        writer->sidecar_fd = steal_fd(&roll->sidecar_fd);
        writer->marker_fd = writer->dump_fd;
        writer->dump_fd = steal_fd(&roll->dump_fd);
        writer->sidecar_size -= roll->relocation.shift;
        writer->dump_size = extents_size(&roll->extents, writer->dump_size);
        writer->header_size = roll->header.size;
        writer->checkpoint = roll->header.checkpoint;
        writer->rolls = roll->header.rolls;
        return 0;
}

void roll_deinit(struct roll *roll)
{
        if (roll->sidecar_fd >= 0)
                writer_remove_next_files(roll->dir_fd, roll->header.rolls);
        closep(&roll->dir_fd);
        closep(&roll->from_sidecar);
        closep(&roll->from_dump);
        closep(&roll->sidecar_fd);
        closep(&roll->dump_fd);
        extents_deinit(&roll->extents);
        rangemap_deinit(&roll->relocation.functions);
        rangemap_deinit(&roll->relocation.names);
        *roll = ROLL_INIT;
}

int roll_settle(const char *path, struct writer *writer)
{
        CLEANUP(roll_deinit) struct roll roll = ROLL_INIT;

        if (writer->marker_fd < 0)
                return 0;
        return roll_begin(&roll, path, writer, NULL)
                       ?: roll_copy(&roll, writer->sidecar_size, writer->dump_size)
                       ?: roll_switch(&roll, writer);
}
