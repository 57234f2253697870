/* SPDX-License-Identifier: MIT */
#include "store/writer.h"

#include <fcntl.h>

#include "base/macro.h"
#include "base/text.h"
#include "store/dumpwrite.h"
#include "store/statedir.h"

/* The owner's directory above decides who gets this far. */
#define FILE_MODE 0644

/* A batch that a huge function has grown gives the memory back. */
#define BATCH_CAPACITY_KEPT (4 * MIB)

/* Tells a reader of the dump which loads the process did not report as such. */
#define RESTATED_INDEX_BASE (UINT64_C(1) << 48)

#define DUMP_NAME(pid) TEXT_PRINT(32, STATEDIR_DUMP_FORMAT, pid)

static int open_directory(const char *path)
{
        return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int writer_open_file(int dir_fd, const char *name, int flags)
{
        int fd = openat(dir_fd, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, FILE_MODE);

        return fd < 0 ? negative_errno() : fd;
}

void writer_remove_next_files(int dir_fd, uint64_t rolls)
{
        unlinkat(dir_fd, STATEDIR_ROLLING_DUMP(rolls), 0);
        unlinkat(dir_fd, STATEDIR_NEXT_SIDECAR, 0);
}

void batch_deinit(struct batch *batch)
{
        buffer_deinit(&batch->dump);
        buffer_deinit(&batch->sidecar);
        buffer_deinit(&batch->failed);
}

void writer_deinit(struct writer *writer)
{
        closep(&writer->sidecar_fd);
        closep(&writer->dump_fd);
        closep(&writer->marker_fd);
        buffer_deinit(&writer->notes);
}

int writer_create(struct writer *writer, const char *path, const struct identity *identity)
{
        CLEANUP(closep) int dir_fd = open_directory(path);

        if (dir_fd < 0)
                return negative_errno();

        writer->pid = identity->pid;
        writer->sidecar_fd = writer_open_file(dir_fd, STATEDIR_SIDECAR, O_CREAT | O_EXCL);
        if (writer->sidecar_fd < 0)
                return writer->sidecar_fd;

        writer->header_size = sizeof(struct sidecar_header);
        sidecar_append_header(&writer->notes);
        writer_note(writer, SIDECAR_IDENTITY, 0, identity, sizeof(*identity));
        return 0;
}

static int cut_to_committed(const struct writer *writer)
{
        /* The sidecar first, so that it never speaks of more than the dump has. */
        if (ftruncate(writer->sidecar_fd, (off_t)writer->sidecar_size) < 0 ||
            (writer->dump_fd >= 0 && ftruncate(writer->dump_fd, (off_t)writer->dump_size) < 0))
                return negative_errno();
        return 0;
}

int writer_resume(struct writer *writer, const struct history *history)
{
        CLEANUP(closep) int dir_fd = open_directory(history->path);
        const struct reader *files = &history->files;
        struct checkpoint latest;

        if (dir_fd < 0)
                return negative_errno();

        writer->pid = history->identity.pid;
        writer->sidecar_size = files->sidecar_size;
        writer->dump_size = history->meta.dump_size;
        writer->next_index = history->indexes;
        writer->header_size = files->header.size;
        writer->rolls = files->header.rolls;
        writer_remove_next_files(dir_fd, writer->rolls + 1);

        int r = writer->sidecar_fd = writer_open_file(dir_fd, STATEDIR_SIDECAR, 0);
        if (r >= 0 && history->dump_path)
                r = writer->dump_fd = writer_open_file(dir_fd, DUMP_NAME(writer->pid), 0);
        if (r >= 0 && files->rolling) {
                writer->marker_fd = writer->dump_fd;
                r = writer->dump_fd =
                        writer_open_file(dir_fd, STATEDIR_ROLLING_DUMP(writer->rolls), 0);
        }
        if (r < 0)
                return r;

        bool whole =
                sidecar_read_checkpoint(writer->sidecar_fd, files->header.checkpoint, &latest) &&
                latest.end < writer->sidecar_size;
        writer->checkpoint = files->header.checkpoint;
        if (!whole && writer->checkpoint != 0)
                writer_publish_checkpoint(writer, files->checkpoint.head.offset);
        return cut_to_committed(writer);
}

int writer_create_dump(struct writer *writer, const char *path, const struct identity *identity,
                       enum clock_kind clock, uint64_t time)
{
        CLEANUP(buffer_deinit) struct buffer header = { 0 };
        CLEANUP(closep) int dir_fd = open_directory(path);
        const char *outer = DUMP_NAME(identity->pid), *inner = DUMP_NAME(identity->inner_pid);
        uint32_t machine = writer->machine;

        if (dir_fd < 0)
                return negative_errno();

        /* A file that is there already was never committed, and so never handed out. */
        CLEANUP(closep) int fd = writer_open_file(dir_fd, outer, O_CREAT | O_TRUNC);
        if (fd < 0)
                return fd;
        if (identity->inner_pid != identity->pid && linkat(dir_fd, outer, dir_fd, inner, 0) < 0 &&
            errno != EEXIST)
                return negative_errno();

        dump_append_header(&header, machine, identity->pid, clock, time);
        int r = header.failed ? -ENOMEM : io_write_at(fd, header.data, header.size, 0);
        if (r < 0)
                return r;

        writer->dump_fd = steal_fd(&fd);
        writer->dump_size = header.size;
        writer_note(writer, SIDECAR_DUMP, clock, &machine, sizeof(machine));
        return 0;
}

void writer_add(struct writer *writer, enum sidecar_type type, unsigned detail, const void *body,
                size_t size)
{
        sidecar_append(&writer->batch->sidecar, type, detail, body, size);
}

void writer_note(struct writer *writer, enum sidecar_type type, unsigned detail, const void *body,
                 size_t size)
{
        sidecar_append(&writer->notes, type, detail, body, size);
}

uint64_t writer_add_function(struct writer *writer, const struct function *function,
                             struct writer_stamp stamp)
{
        struct batch *batch = writer->batch;
        uint64_t locator = writer->sidecar_size + batch->sidecar.size;
        uint64_t index =
                writer->next_index++ + (stamp.type == SIDECAR_RESTATED ? RESTATED_INDEX_BASE : 0);
        size_t start = batch->dump.size;

        batch->n_functions++;
        /* Stock perf would write a file for each. */
        if (function->bytecode) {
                sidecar_append_whole_load(&batch->sidecar, stamp.type, stamp.origin, stamp.time,
                                          function);
                return locator;
        }
        dump_append_function(
                &batch->dump, function,
                &(struct dump_stamp){ writer->pid, stamp.dump_time, index, stamp.unwinding });

        struct sidecar_load load = {
                .time = stamp.time,
                .address = function->address,
                .dump_offset = writer->dump_size + start,
                .dump_size = (uint32_t)(batch->dump.size - start),
                .code_size = (uint32_t)function->code.size,
        };
        sidecar_append_load(&batch->sidecar, stamp.type, stamp.origin, &load, function);
        return locator;
}

uint64_t writer_add_repeat(struct writer *writer, const struct function *function,
                           struct sidecar_load load, enum function_origin origin)
{
        uint64_t locator = writer->sidecar_size + writer->batch->sidecar.size;

        sidecar_append_load(&writer->batch->sidecar, SIDECAR_LOAD, origin, &load, function);
        return locator;
}

int writer_add_checkpoint(struct writer *writer, struct sidecar_checkpoint *checkpoint,
                          struct bytes condensed, uint64_t offset)
{
        struct buffer *sidecar = &writer->batch->sidecar;
        size_t start = sidecar_begin_entry(sidecar), size = writer->sidecar_size - offset;

        checkpoint->offset = writer->sidecar_size + start;
        checkpoint->previous = writer->checkpoint;
        buffer_append(sidecar, checkpoint, sizeof(*checkpoint));
        buffer_append(sidecar, condensed.data, condensed.size);

        void *since = buffer_extend(sidecar, size);
        int r = sidecar->failed ? -ENOMEM
                : sidecar->size - start > UINT32_MAX
                        ? -E2BIG
                        : io_read_at(writer->sidecar_fd, since, size, offset);
        if (r < 0)
                buffer_deinit(sidecar);
        else
                sidecar_end_entry(sidecar, start, SIDECAR_CHECKPOINT, 0);
        return r;
}

void writer_publish_checkpoint(struct writer *writer, uint64_t offset)
{
        writer->checkpoint = offset;
        if (writer_can_publish(writer))
                (void)io_write_at(writer->sidecar_fd, &offset, sizeof(offset),
                                  offsetof(struct sidecar_header, checkpoint));
}

struct writer_mark writer_mark(const struct writer *writer)
{
        return (struct writer_mark){ writer->batch->dump.size, writer->batch->sidecar.size,
                                     writer->batch->n_functions, writer->next_index };
}

void writer_take_back(struct writer *writer, struct writer_mark mark)
{
        writer->batch->dump.size = mark.dump;
        writer->batch->sidecar.size = mark.sidecar;
        writer->batch->n_functions = mark.n_functions;
        writer->next_index = mark.next_index;
}

/* Appends to `storage` from a file of which `pending` is the part not yet written. */
static int fetch(int fd, uint64_t file_size, const struct buffer *pending, uint64_t offset,
                 size_t size, struct buffer *storage)
{
        void *data = buffer_extend(storage, size);

        if (!data || pending->failed)
                return -ENOMEM;
        if (offset < file_size)
                return io_read_at(fd, data, size, offset);
        if (offset - file_size + size > pending->size)
                return -EBADMSG;
        memcpy(data, pending->data + (offset - file_size), size);
        return 0;
}

int writer_read_function(const struct writer *writer, uint64_t locator, struct buffer *storage,
                         struct function *ret_function, struct sidecar_load *ret_load)
{
        const struct batch *batch = writer->batch;
        struct {
                struct sidecar_entry_header header;
                struct sidecar_load load;
        } head;

        int r = fetch(writer->sidecar_fd, writer->sidecar_size, &batch->sidecar, locator,
                      sizeof(head), storage);
        if (r < 0)
                return r;
        memcpy(&head, storage->data, sizeof(head));
        if (head.header.size < sizeof(head))
                return -EBADMSG;

        r = fetch(writer->sidecar_fd, writer->sidecar_size, &batch->sidecar, locator + sizeof(head),
                  head.header.size - sizeof(head), storage)
                    ?: fetch(writer->dump_fd, writer->dump_size, &batch->dump,
                             head.load.dump_offset, head.load.dump_size, storage);
        if (r < 0)
                return r;

        struct bytes records = { storage->data + head.header.size, head.load.dump_size };
        struct sidecar_entry entry = {
                .body = { storage->data + sizeof(head.header),
                          head.header.size - sizeof(head.header) },
        };
        *ret_load = head.load;
        return sidecar_read_function(&entry, records, ret_function);
}

uint64_t writer_pending(const struct writer *writer)
{
        return writer->batch->dump.size + writer->batch->sidecar.size + writer->notes.size;
}

static void empty_buffer(struct buffer *buffer)
{
        if (buffer->failed || buffer->capacity > BATCH_CAPACITY_KEPT)
                buffer_deinit(buffer);
        buffer->size = 0;
}

static void empty_batch(struct batch *batch)
{
        empty_buffer(&batch->dump);
        empty_buffer(&batch->sidecar);
        batch->n_functions = 0;
}

static void writer_discard(struct writer *writer)
{
        struct batch *batch = writer->batch;

        writer->next_index -= batch->n_functions;
        buffer_deinit(&batch->failed);
        batch->failed = batch->sidecar;
        batch->sidecar = (struct buffer){ 0 };
        empty_batch(batch);
}

static int write_batch(const struct writer *writer)
{
        const struct buffer *dump = &writer->batch->dump, *sidecar = &writer->batch->sidecar;

        if (dump->failed || sidecar->failed)
                return -ENOMEM;

        return io_write_at(writer->dump_fd, dump->data, dump->size, writer->dump_size)
                       ?: io_write_at(writer->sidecar_fd, sidecar->data, sidecar->size,
                                      writer->sidecar_size);
}

int writer_commit(struct writer *writer, const struct anchor *anchor)
{
        struct batch *batch = writer->batch;
        struct sidecar_commit commit = { writer->dump_size + batch->dump.size, *anchor };

        if (writer->notes.failed)
                writer_add(writer, SIDECAR_LOSS_UNKNOWN, 0, NULL, 0);
        else
                buffer_append(&batch->sidecar, writer->notes.data, writer->notes.size);
        writer_add(writer, SIDECAR_COMMIT, 0, &commit, sizeof(commit));

        int r = write_batch(writer);
        if (r < 0) {
                (void)cut_to_committed(writer);
                writer_discard(writer);
                return r;
        }

        writer->dump_size += batch->dump.size;
        writer->sidecar_size += batch->sidecar.size;
        buffer_deinit(&writer->notes);
        empty_batch(batch);
        return 0;
}
