/* SPDX-License-Identifier: MIT */
#include "store/reader.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "store/statedir.h"

/* The sidecar comes first: whatever it has committed by then is already in the dump. */
int reader_init(struct reader *reader, const char *directory, struct identity *ret_identity,
                char **ret_dump_path)
{
        int r = mapped_file_init_copy(&reader->sidecar, AT_FDCWD, STATEDIR_SIDECAR_PATH(directory));
        if (r == -ENOENT)
                return statedir_id_pid(basename(directory)) ? -ENODATA : -EBADMSG;
        if (r < 0)
                return r;

        struct bytes sidecar = mapped_file_bytes(&reader->sidecar);
        r = sidecar_read_identity(sidecar, ret_identity);
        if (r < 0)
                return r;
        if (statedir_id_pid(ret_identity->id) == 0)
                return -EBADMSG;

        if (asprintf(ret_dump_path, "%s/" STATEDIR_DUMP_FORMAT, directory, ret_identity->pid) < 0)
                return -ENOMEM;
        r = mapped_file_init(&reader->dump, AT_FDCWD, *ret_dump_path);
        if (r < 0 && r != -ENOENT)
                return r;

        r = sidecar_find_committed(sidecar, reader->dump.size, &reader->entries);
        if (r < 0)
                return r;
        reader->sidecar_size =
                (uint64_t)(reader->entries.data - sidecar.data) + reader->entries.size;
        reader->format_version = ((const struct sidecar_header *)sidecar.data)->version;
        return 0;
}

void reader_deinit(struct reader *reader)
{
        mapped_file_deinit(&reader->sidecar);
        mapped_file_deinit(&reader->dump);
}

/* Leaves the entries that follow in `ret_rest`. */
static bool take_entry_at(const struct reader *reader, uint64_t locator,
                          struct sidecar_entry *ret_entry, struct bytes *ret_rest)
{
        *ret_rest = (struct bytes){ reader->sidecar.data, reader->sidecar_size };
        return bytes_skip(ret_rest, locator) && sidecar_take_entry(ret_rest, ret_entry);
}

bool reader_find_restated(const struct reader *reader, const struct revision *revisions,
                          const struct version *version, uint64_t *ret_locator)
{
        struct sidecar_entry entry;
        struct bytes rest;

        if (!take_entry_at(reader, revisions[version->revision - 1].locator, &entry, &rest) ||
            !sidecar_take_entry(&rest, &entry) || entry.type != SIDECAR_RESTATED)
                return false;

        struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
        *ret_locator = sidecar_entry_offset(&entry, reader->sidecar.data);
        return load.address == version->address && load.code_size == version->size;
}

int reader_read(const struct reader *reader, uint64_t locator, struct function *ret_function)
{
        struct bytes dump = mapped_file_bytes(&reader->dump), records, rest;
        struct sidecar_entry entry;

        if (!take_entry_at(reader, locator, &entry, &rest))
                return -EBADMSG;
        if (entry.type == SIDECAR_SYMBOL)
                return sidecar_read_symbol(&entry, ret_function);

        struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
        if (!bytes_skip(&dump, load.dump_offset) || !bytes_take(&dump, load.dump_size, &records))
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
                struct bytes rest, bytes;

                if (!take_entry_at(reader, revisions[at - 1].locator, &entry, &rest) ||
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
