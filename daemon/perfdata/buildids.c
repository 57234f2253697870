/* SPDX-License-Identifier: MIT */
#include "perfdata/buildids.h"

#include "base/alloc.h"
#include "base/now.h"
#include "perfdata/format.h"

bool is_archived_with(const struct input *recording, const struct stat *file)
{
        return strcmp(basename(recording->name), ARCHIVE_RECORDING) == 0 &&
               timespec_ns(file->st_mtim) >= recording->modified;
}

bool build_ids_take(struct bytes *table, struct recorded_build_id *ret_entry)
{
        struct build_id_entry entry;
        struct bytes raw, path;

        bytes_read_padded(*table, &entry, sizeof(entry));
        if (!bytes_take(table, entry.header.size, &raw))
                return false;

        struct bytes tail = raw;
        if (!bytes_skip(&tail, sizeof(entry)) || !bytes_take_string(&tail, &path))
                return false;

        size_t size = entry.header.misc & BUILD_ID_ENTRY_HAS_SIZE ? entry.size : BUILD_ID_SIZE;
        *ret_entry = (struct recorded_build_id){ raw, (const char *)path.data,
                                                 build_id_from_bytes(entry.bytes, size) };
        return true;
}

bool build_id_of_record(struct bytes raw, struct recorded_build_id *ret_entry)
{
        struct perf_event_header header;
        struct bytes rest = raw, path;
        struct record_mmap2 file;

        bytes_read_padded(raw, &header, sizeof(header));
        if (header.type == RECORD_BUILD_ID)
                return build_ids_take(&rest, ret_entry);
        if (header.type != PERF_RECORD_MMAP2 || !(header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) ||
            !bytes_skip(&rest, sizeof(header) + sizeof(struct record_mmap)) ||
            !bytes_read(&rest, &file, sizeof(file)) || !bytes_take_string(&rest, &path))
                return false;

        *ret_entry = (struct recorded_build_id){ raw, (const char *)path.data,
                                                 build_id_from_bytes(file.build_id.bytes,
                                                                     file.build_id.size) };
        return true;
}

static int compare_paths(const void *left, const void *right)
{
        const struct recorded_build_id *a = left, *b = right;

        return strcmp(a->path, b->path);
}

void build_id_index_add(struct build_id_index *index, struct bytes table)
{
        struct recorded_build_id entry;
        size_t n_kept = 0;

        while (build_ids_take(&table, &entry))
                XAPPEND(index->entries, index->n_entries, entry);
        ARRAY_SORT(index->entries, index->n_entries, compare_paths);

        for (size_t i = 0; i < index->n_entries; i++) {
                struct recorded_build_id *it = &index->entries[i];
                struct recorded_build_id *last = n_kept > 0 ? &index->entries[n_kept - 1] : NULL;

                if (!last || compare_paths(last, it) != 0)
                        index->entries[n_kept++] = *it;
                else if (strcmp(last->id.text, it->id.text) != 0)
                        last->id = (struct build_id){ "" };
        }
        index->n_entries = n_kept;
}

void build_id_index_deinit(struct build_id_index *index)
{
        free(index->entries);
        *index = (struct build_id_index){ 0 };
}

struct build_id build_id_index_find(const struct build_id_index *index, const char *path)
{
        const struct recorded_build_id key = { .path = path }, *found = NULL;

        if (index->entries)
                found = bsearch(&key, index->entries, index->n_entries, sizeof(key), compare_paths);
        return found ? found->id : key.id;
}
