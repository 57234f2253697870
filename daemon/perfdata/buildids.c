/* SPDX-License-Identifier: MIT */
#include "perfdata/buildids.h"

#include "perfdata/format.h"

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
