/* SPDX-License-Identifier: MIT */
#include "store/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "store/statedir.h"

#define HEAD_SIZE 512 /* the header and the identity */
#define ATTEMPTS_MAX 100

static int open_regular(int dir_fd, const char *name, struct stat *ret_status)
{
        CLEANUP(closep) int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        if (fd < 0 || fstat(fd, ret_status) < 0)
                return negative_errno();
        if (!S_ISREG(ret_status->st_mode))
                return S_ISDIR(ret_status->st_mode) ? -EISDIR : -ESPIPE;
        return steal_fd(&fd);
}

/* What a failed commit cuts off meanwhile reads as zeros. */
static int read_span(int fd, uint64_t start, uint64_t end, struct buffer *buffer)
{
        size_t size = excess_u64(end, start);
        void *data = buffer_extend(buffer, size);

        if (size == 0)
                return 0;
        if (!data)
                return -ENOMEM;
        int r = io_read_at(fd, data, size, start);
        if (r == -ENODATA)
                r = io_read_at(fd, memset(data, 0, size), size, start);
        return r == -ENODATA ? 0 : r;
}

static int read_head(struct reader *reader, int fd, struct identity *ret_identity)
{
        uint8_t data[HEAD_SIZE];

        ssize_t size = pread(fd, data, sizeof(data), 0);
        if (size < 0)
                return negative_errno();

        struct bytes head = { data, (size_t)size };
        int r = sidecar_read_identity(head, ret_identity)
                        ?: sidecar_take_header(&head, &reader->header);
        return r == 0 && statedir_id_pid(ret_identity->id) == 0 ? -EBADMSG : r;
}

static struct checkpoint find_checkpoint(int fd, uint64_t offset, uint64_t since)
{
        for (struct checkpoint found; sidecar_read_checkpoint(fd, offset, &found);
             offset = found.head.previous)
                if (found.head.time <= since)
                        return found;
        return (struct checkpoint){ 0 };
}

/* The sidecar comes first: whatever it has committed by then is already in the dump. */
static int read_entries(struct reader *reader, int dir_fd, int fd, uint32_t pid, int *ret_dump_fd)
{
        struct stat sidecar, dump = { 0 };

        int r = fstat(fd, &sidecar) < 0 ? negative_errno()
                                        : read_span(fd, reader->checkpoint.start,
                                                    (uint64_t)sidecar.st_size, &reader->sidecar);
        if (r < 0)
                return r;

        r = open_regular(dir_fd, STATEDIR_ROLLING_DUMP(reader->header.rolls), &dump);
        reader->rolling = r != -ENOENT;
        if (!reader->rolling)
                r = open_regular(dir_fd, TEXT_PRINT(32, STATEDIR_DUMP_FORMAT, pid), &dump);
        if (r < 0 && r != -ENOENT)
                return r;
        *ret_dump_fd = r;
        reader->owner = sidecar.st_uid;
        reader->has_owner = r < 0 || dump.st_uid == sidecar.st_uid;

        struct bytes entries = buffer_bytes(&reader->sidecar);
        if (reader->checkpoint.start == 0 && !bytes_skip(&entries, reader->header.size))
                return -ENODATA;
        reader->dump.size = (size_t)dump.st_size;
        reader->entries = sidecar_find_committed(entries, reader->dump.size);
        reader->sidecar_size =
                (reader->checkpoint.start ?: reader->header.size) + reader->entries.size;
        return reader->sidecar_size > (reader->checkpoint.end ?: reader->header.size) ? 0
                                                                                      : -ENODATA;
}

static int copy_dump(struct reader *reader, int fd)
{
        int r = extents_init(&reader->extents, reader->entries, reader->checkpoint.head.dump_size);

        for (size_t i = 0; r == 0 && i < reader->extents.count; i++)
                r = read_span(fd, reader->extents.all[i].start,
                              min_u64(reader->extents.all[i].end, reader->dump.size),
                              &reader->copy);
        reader->dump = buffer_bytes(&reader->copy);
        return r;
}

static int load_dump(struct reader *reader, int fd, enum dump_access access)
{
        if (fd >= 0 && access == ACCESS_COPY)
                return copy_dump(reader, fd);

        int r = fd >= 0 && access == ACCESS_MAP ? mapped_file_init_fd(&reader->mapping, fd) : 0;
        reader->dump = mapped_file_bytes(&reader->mapping);
        return r;
}

/* Fails with -ESTALE if the capture has rolled meanwhile, which replaces the sidecar first. */
static int attempt(struct reader *reader, int dir_fd, uint64_t since, enum dump_access access,
                   struct identity *ret_identity)
{
        struct stat before, after;
        CLEANUP(closep) int fd = open_regular(dir_fd, STATEDIR_SIDECAR, &before);
        CLEANUP(closep) int dump_fd = -1;

        int r = fd < 0 ? fd : read_head(reader, fd, ret_identity);
        if (r < 0)
                return r;
        if (access == ACCESS_COPY && (before.st_mode & 0777) == STATEDIR_FINISHED_MODE)
                access = ACCESS_MAP;

        /* After a power failure, a checkpoint may lack its commit. */
        reader->checkpoint = find_checkpoint(fd, reader->header.checkpoint, since);
        while ((r = read_entries(reader, dir_fd, fd, ret_identity->pid, &dump_fd)) == -ENODATA &&
               reader->checkpoint.start > 0) {
                reader->checkpoint = find_checkpoint(fd, reader->checkpoint.head.previous, since);
                reader->sidecar.size = 0;
                closep(&dump_fd);
        }
        if (r == 0)
                r = load_dump(reader, dump_fd, access);
        return fstatat(dir_fd, STATEDIR_SIDECAR, &after, 0) == 0 && after.st_ino != before.st_ino
                       ? -ESTALE
                       : r;
}

int reader_init(struct reader *reader, const char *directory, uint64_t since,
                enum dump_access access, struct identity *ret_identity)
{
        CLEANUP(closep) int dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
        int r = dir_fd < 0 ? negative_errno() : -ESTALE;

        for (unsigned i = 0; r == -ESTALE && i < ATTEMPTS_MAX; i++) {
                reader_deinit(reader);
                r = attempt(reader, dir_fd, since, access, ret_identity);
        }
        if (r == -ENOENT)
                return statedir_id_pid(basename(directory)) ? -ENODATA : -EBADMSG;
        return r;
}

void reader_deinit(struct reader *reader)
{
        buffer_deinit(&reader->sidecar);
        mapped_file_deinit(&reader->mapping);
        buffer_deinit(&reader->copy);
        extents_deinit(&reader->extents);
        *reader = (struct reader){ 0 };
}

/* Leaves the entries that follow in `ret_rest`. */
static bool take_entry_at(const struct reader *reader, uint64_t locator,
                          struct sidecar_entry *ret_entry, struct bytes *ret_rest)
{
        uint64_t start = reader->checkpoint.start;

        *ret_rest = (struct bytes){ reader->sidecar.data, reader->sidecar_size - start };
        return bytes_skip(ret_rest, locator - start) && sidecar_take_entry(ret_rest, ret_entry);
}

bool reader_find_entry(const struct reader *reader, uint64_t locator,
                       struct sidecar_entry *ret_entry)
{
        struct bytes rest;

        return take_entry_at(reader, locator, ret_entry, &rest);
}

bool reader_find_restated(const struct reader *reader, const struct revision *revisions,
                          const struct version *version, uint64_t *ret_locator)
{
        struct sidecar_entry entry;
        struct bytes rest;

        for (uint32_t at = version->revision; at > 0; at = revisions[at - 1].previous) {
                if (!take_entry_at(reader, revisions[at - 1].locator, &entry, &rest) ||
                    !sidecar_take_entry(&rest, &entry) || entry.type != SIDECAR_RESTATED)
                        continue;

                struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
                if (load.time == 0 || load.address != version->address ||
                    load.code_size != version->size)
                        continue;
                *ret_locator = reader_locate(reader, &entry);
                return true;
        }
        return false;
}

int reader_read(const struct reader *reader, uint64_t locator, struct function *ret_function)
{
        struct bytes dump = reader->dump, records;
        struct sidecar_entry entry;

        if (!reader_find_entry(reader, locator, &entry))
                return -EBADMSG;
        if (entry.type == SIDECAR_SYMBOL)
                return sidecar_read_symbol(&entry, ret_function);

        struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
        uint64_t offset = load.dump_offset;
        if ((reader->extents.count > 0 &&
             !extents_map(&reader->extents, offset, load.dump_size, &offset)) ||
            !bytes_skip(&dump, offset) || !bytes_take(&dump, load.dump_size, &records))
                return -EBADMSG;
        return sidecar_read_function(&entry, records, ret_function);
}

struct patch {
        uint64_t offset;
        struct bytes bytes;
};

/* Goes back through the version's revisions, as far as a copy that is kept, and then forward. */
int reader_apply_patches(const struct reader *reader, const struct revision *revisions,
                         const struct version *version, struct byte_cache *cache,
                         struct bytes *code)
{
        CLEANUP(freep) struct patch *patches = NULL;
        uint64_t address = version->address;
        size_t n_patches = 0;
        uint8_t *copy = NULL;

        for (uint32_t at = version->revision; at > 0 && !(copy = byte_cache_find(cache, at));
             at = revisions[at - 1].previous) {
                struct sidecar_entry entry;
                struct sidecar_range range;
                struct bytes bytes;

                if (!reader_find_entry(reader, revisions[at - 1].locator, &entry) ||
                    !bytes_read(&entry.body, &range, sizeof(range)))
                        return -EBADMSG;
                if (entry.type == SIDECAR_MOVE)
                        address = range.address;
                else if (!bytes_take(&entry.body, range.size, &bytes) ||
                         sum_u64(range.address - address, range.size) > code->size)
                        return -EBADMSG;
                else if (ARRAY_APPEND(patches, n_patches,
                                      (struct patch){ range.address - address, bytes }) < 0)
                        return -ENOMEM;
        }
        code->data = copy ?: code->data;
        if (n_patches == 0)
                return 0;

        code->data = copy = byte_cache_add(cache, version->revision, *code);
        while (copy && n_patches-- > 0)
                memcpy(copy + patches[n_patches].offset, patches[n_patches].bytes.data,
                       patches[n_patches].bytes.size);
        return copy ? 0 : -ENOMEM;
}
