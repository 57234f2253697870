/* SPDX-License-Identifier: MIT */
#include "perfdata/buildids.h"

#include "perfdata/recording-private.h"

#define RECORD_HEADER_BUILD_ID 67

struct build_id build_id_from_bytes(const uint8_t *bytes, size_t size)
{
        struct build_id id = { "" };

        for (size_t i = 0; i < min_u64(size, BUILD_ID_SIZE); i++)
                snprintf(id.text + 2 * i, 3, "%02x", bytes[i]);
        return id;
}

bool build_id_matches(const struct build_id *recorded, const struct build_id *actual)
{
        size_t length = strlen(actual->text);

        return length > 0 && strncmp(recorded->text, actual->text, length) == 0 &&
               length + strspn(recorded->text + length, "0") == strlen(recorded->text);
}

static int visit_entries(struct bytes table, build_id_visitor visit, void *userdata)
{
        int r = 0;

        while (r == 0 && table.size > 0) {
                struct build_id_entry entry;
                struct bytes raw;
                const char *path;

                if (!build_ids_take(&table, &raw, &path))
                        return -EBADMSG;
                bytes_read_padded(raw, &entry, sizeof(entry));

                size_t size =
                        entry.header.misc & BUILD_ID_ENTRY_HAS_SIZE ? entry.size : BUILD_ID_SIZE;
                r = visit(path, build_id_from_bytes(entry.bytes, size), userdata);
        }
        return r;
}

int build_ids_of_event(const struct event *event, build_id_visitor visit, void *userdata)
{
        struct perf_event_header header;
        struct bytes rest = event->raw, path;
        struct record_mmap2 file;

        bytes_read_padded(rest, &header, sizeof(header));
        if (header.type == RECORD_HEADER_BUILD_ID)
                return visit_entries(rest, visit, userdata);
        if (header.type != PERF_RECORD_MMAP2 || !(header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
                return 0;

        if (!bytes_skip(&rest, sizeof(header) + sizeof(struct record_mmap)) ||
            !bytes_read(&rest, &file, sizeof(file)) || !bytes_take_string(&rest, &path))
                return -EBADMSG;
        return visit((const char *)path.data,
                     build_id_from_bytes(file.build_id.bytes, file.build_id.size), userdata);
}

int build_ids_of_table(struct recording *recording, build_id_visitor visit, void *userdata)
{
        CLEANUP(buffer_deinit) struct buffer table = { 0 };

        if (recording->is_pipe || !file_header_has(&recording->header, FEATURE_BUILD_ID))
                return 0;

        int r = recording_load(recording, recording->features[FEATURE_BUILD_ID],
                               "the build-id table", &table);
        return r ?: visit_entries((struct bytes){ table.data, table.size }, visit, userdata);
}
