/* SPDX-License-Identifier: MIT */
#include "perfdata/rewriter.h"

#include <limits.h>
#include <search.h>
#include <sys/mman.h>

#include "base/io.h"
#include "perfdata/recording-private.h"

#define FLUSH_SIZE (256 * KIB)

struct rewriter {
        struct recording *recording;
        struct file_header header;

        int fd;
        uint64_t flushed;
        struct buffer pending;

        /* In pipe mode, mappings must wait for the records that describe the events. */
        bool holding;
        struct buffer held;

        uint64_t *traces; /* where each of the recording's is now */
        size_t n_traces;

        void *added_paths;             /* a tsearch() tree of the files in... */
        struct buffer added_build_ids; /* ...these entries for the build-id table */
};

static uint64_t position(const struct rewriter *rewriter)
{
        return rewriter->flushed + rewriter->pending.size;
}

static int write_at(struct rewriter *rewriter, const void *data, size_t size, uint64_t offset)
{
        int r = io_write_at(rewriter->fd, data, size, offset);

        if (r < 0)
                return fault_set(rewriter->recording->fault, r, "cannot write the output: %m");
        return 0;
}

static int flush(struct rewriter *rewriter)
{
        struct buffer *pending = &rewriter->pending;

        if (pending->failed)
                return recording_out_of_memory(rewriter->recording);

        int r = write_at(rewriter, pending->data, pending->size, rewriter->flushed);
        rewriter->flushed += pending->size;
        pending->size = 0;
        return r;
}

static int flush_if_full(struct rewriter *rewriter)
{
        return rewriter->pending.failed || rewriter->pending.size >= FLUSH_SIZE ? flush(rewriter)
                                                                                : 0;
}

static int put(struct rewriter *rewriter, const void *data, size_t size)
{
        buffer_append(&rewriter->pending, data, size);
        return flush_if_full(rewriter);
}

static int put_section(struct rewriter *rewriter, struct file_section section)
{
        for (uint64_t done = 0; done < section.size;) {
                size_t size = min_u64(section.size - done, FLUSH_SIZE);
                void *room = buffer_extend(&rewriter->pending, size);
                if (!room)
                        return recording_out_of_memory(rewriter->recording);

                int r = recording_read(rewriter->recording, room, size, section.offset + done);
                if (r < 0)
                        return r;
                r = flush_if_full(rewriter);
                if (r < 0)
                        return r;
                done += size;
        }
        return 0;
}

/* They are laid out afresh, since perf inject may have put them after the data. */
static int put_attributes(struct rewriter *rewriter)
{
        struct recording *recording = rewriter->recording;
        struct file_header *header = &rewriter->header;
        CLEANUP(buffer_deinit) struct buffer table = {};
        struct file_section ids;

        int r = recording_load(recording, header->attrs, "the list of events", &table);
        if (r < 0)
                return r;

        for (size_t end = header->attr_size; end <= table.size; end += header->attr_size) {
                uint64_t offset = position(rewriter);

                memcpy(&ids, table.data + end - sizeof(ids), sizeof(ids));
                r = put_section(rewriter, ids);
                if (r < 0)
                        return r;
                ids.offset = offset;
                buffer_set(&table, end - sizeof(ids), &ids, sizeof(ids));
        }

        header->attrs.offset = position(rewriter);
        return put(rewriter, table.data, table.size);
}

int rewriter_new(struct recording *recording, int fd, struct rewriter **ret_rewriter)
{
        CLEANUP(rewriter_freep) struct rewriter *rewriter = malloc(sizeof(*rewriter));
        if (!rewriter)
                return recording_out_of_memory(recording);

        /* The header is written last, so that what is unfinished is no recording. */
        *rewriter = (struct rewriter){
                .recording = recording,
                .header = recording->header,
                .fd = fd,
                .flushed = recording->header.size,
                .holding = recording->is_pipe,
        };

        if (!recording->is_pipe) {
                int r = put_attributes(rewriter);
                if (r < 0)
                        return r;
        }
        rewriter->header.data.offset = position(rewriter);
        *ret_rewriter = STEAL(rewriter);
        return 0;
}

void rewriter_free(struct rewriter *rewriter)
{
        if (!rewriter)
                return;
        buffer_deinit(&rewriter->pending);
        buffer_deinit(&rewriter->held);
        buffer_deinit(&rewriter->added_build_ids);
        tdestroy(rewriter->added_paths, free);
        free(rewriter->traces);
        free(rewriter);
}

static int release_held(struct rewriter *rewriter)
{
        if (!rewriter->holding)
                return 0;
        rewriter->holding = false;
        return put(rewriter, rewriter->held.data, rewriter->held.size);
}

static bool announces_compression(uint32_t type, struct bytes raw)
{
        uint64_t feature;

        return type == RECORD_FEATURE && bytes_skip(&raw, sizeof(struct perf_event_header)) &&
               bytes_read(&raw, &feature, sizeof(feature)) && feature == FEATURE_COMPRESSED;
}

int rewriter_copy(struct rewriter *rewriter, const struct event *event)
{
        const struct stream *stream = &rewriter->recording->stream;
        struct perf_event_header header;
        int r;

        memcpy(&header, event->raw.data, sizeof(header));
        if (announces_compression(header.type, event->raw))
                return 0;

        if (header.type < RECORD_FIRST_OF_TOOL || header.type == RECORD_FINISHED_ROUND) {
                r = release_held(rewriter);
                if (r < 0)
                        return r;
        }

        if (header.type == RECORD_AUXTRACE &&
            ARRAY_APPEND(rewriter->traces, rewriter->n_traces, position(rewriter)) < 0)
                return recording_out_of_memory(rewriter->recording);

        r = put(rewriter, event->raw.data, event->raw.size);
        if (r < 0)
                return r;
        return put_section(rewriter, stream->payload);
}

/* Ends the string and pads it, so that the record which began at `start` is of whole words. */
static void append_path(struct buffer *buffer, size_t start, const char *path)
{
        static const uint8_t zeros[sizeof(uint64_t)];

        buffer_append(buffer, path, strlen(path));
        buffer_append(buffer, zeros, sizeof(zeros) - (buffer->size - start) % sizeof(zeros));
}

static void set_record_size(struct buffer *buffer, size_t start)
{
        uint16_t size = (uint16_t)(buffer->size - start);

        buffer_set(buffer, start + offsetof(struct perf_event_header, size), &size, sizeof(size));
}

static void append_mapping(struct buffer *buffer, const struct perf_event_attr *attr,
                           const struct added_mapping *mapping)
{
        size_t start = buffer->size;
        struct {
                struct perf_event_header header;
                struct record_mmap range;
                struct record_mmap2 file;
        } record = {
                .header = { .type = PERF_RECORD_MMAP2, .misc = PERF_RECORD_MISC_USER },
                .range = { mapping->pid, mapping->pid, mapping->address, mapping->size,
                           mapping->offset },
                .file = { .protection = PROT_READ | PROT_EXEC, .flags = MAP_PRIVATE },
        };

        if (mapping->build_id) {
                record.header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
                record.file.build_id.size = BUILD_ID_SIZE;
                memcpy(record.file.build_id.bytes, mapping->build_id, BUILD_ID_SIZE);
        }
        buffer_append(buffer, &record, sizeof(record));
        append_path(buffer, start, mapping->path);
        trailer_append(buffer, attr, mapping->pid, mapping->time);
        set_record_size(buffer, start);
}

static int compare_paths(const void *a, const void *b)
{
        return strcmp(a, b);
}

static int note_build_id(struct rewriter *rewriter, const struct added_mapping *mapping)
{
        struct buffer *entries = &rewriter->added_build_ids;
        size_t start = entries->size;

        if (!mapping->build_id || tfind(mapping->path, &rewriter->added_paths, compare_paths))
                return 0;

        char *path = strdup(mapping->path);
        if (!path || !tsearch(path, &rewriter->added_paths, compare_paths)) {
                free(path);
                return -ENOMEM;
        }

        struct build_id_entry entry = {
                .header.misc = PERF_RECORD_MISC_USER | BUILD_ID_ENTRY_HAS_SIZE,
                .machine_pid = -1,
                .size = BUILD_ID_SIZE,
        };
        memcpy(entry.bytes, mapping->build_id, BUILD_ID_SIZE);
        buffer_append(entries, &entry, sizeof(entry));
        append_path(entries, start, mapping->path);
        set_record_size(entries, start);
        return entries->failed ? -ENOMEM : 0;
}

int rewriter_add_mapping(struct rewriter *rewriter, const struct added_mapping *mapping)
{
        struct recording *recording = rewriter->recording;
        struct buffer *buffer = rewriter->holding ? &rewriter->held : &rewriter->pending;

        if (recording->n_attributes == 0)
                return fault_set(recording->fault, -EINVAL,
                                 "cannot add a mapping before %s has described an event",
                                 recording->name);
        if (strlen(mapping->path) >= PATH_MAX)
                return fault_set(recording->fault, -ENAMETOOLONG, "cannot refer to %.200s...: %m",
                                 mapping->path);

        append_mapping(buffer, &recording->attributes[0].attr, mapping);
        if (buffer->failed || note_build_id(rewriter, mapping) < 0)
                return recording_out_of_memory(recording);
        return flush_if_full(rewriter);
}

/* `perf buildid-list` reads only this table. What it said of the added files is replaced. */
static int put_build_ids(struct rewriter *rewriter, struct file_section section)
{
        CLEANUP(buffer_deinit) struct buffer table = {};

        int r = recording_load(rewriter->recording, section, "the table of build ids", &table);
        if (r < 0)
                return r;

        struct bytes rest = { table.data, table.size }, entry;
        for (const char *path; build_ids_take(&rest, &entry, &path);)
                if (!tfind(path, &rewriter->added_paths, compare_paths))
                        buffer_append(&rewriter->pending, entry.data, entry.size);
        return put(rewriter, rewriter->added_build_ids.data, rewriter->added_build_ids.size);
}

static int put_trace_index(struct rewriter *rewriter)
{
        struct recording *recording = rewriter->recording;
        CLEANUP(buffer_deinit) struct buffer content = {};
        struct trace_index *index;

        int r = recording_load_trace_index(recording, &content, &index);
        if (r < 0)
                return r;

        for (uint64_t i = 0; i < index->n_entries; i++) {
                const uint64_t *trace = recording_find_trace(recording, index->entries[i].offset);

                if (!trace || rewriter->n_traces != recording->n_traces)
                        return fault_set(recording->fault, -EINVAL,
                                         "not all trace data of %s was copied", recording->name);
                index->entries[i].offset = rewriter->traces[trace - recording->traces];
        }
        return put(rewriter, content.data, content.size);
}

static int put_feature(struct rewriter *rewriter, unsigned feature)
{
        struct file_section section = rewriter->recording->features[feature];

        switch (feature) {
        case FEATURE_BUILD_ID:
                return put_build_ids(rewriter, section);
        case FEATURE_AUXTRACE:
                return put_trace_index(rewriter);
        default:
                return put_section(rewriter, section);
        }
}

static int put_features(struct rewriter *rewriter)
{
        struct file_header *header = &rewriter->header;
        struct file_section table[FEATURE_COUNT] = {}, *entry = table;
        uint64_t table_offset = position(rewriter);
        size_t table_size = 0;

        header->features[FEATURE_COMPRESSED / 64] &= ~(UINT64_C(1) << (FEATURE_COMPRESSED % 64));
        for (unsigned feature = 0; feature < FEATURE_COUNT; feature++)
                if (file_header_has(header, feature))
                        table_size += sizeof(*entry);

        int r = put(rewriter, table, table_size);
        for (unsigned feature = 0; r >= 0 && feature < FEATURE_COUNT; feature++)
                if (file_header_has(header, feature)) {
                        uint64_t offset = position(rewriter);

                        r = put_feature(rewriter, feature);
                        *entry++ = (struct file_section){ offset, position(rewriter) - offset };
                }
        if (r < 0)
                return r;

        r = flush(rewriter);
        if (r < 0)
                return r;
        return write_at(rewriter, table, table_size, table_offset);
}

int rewriter_finish(struct rewriter *rewriter)
{
        struct file_header *header = &rewriter->header;

        int r = release_held(rewriter);
        if (r < 0)
                return r;

        header->data.size = position(rewriter) - header->data.offset;
        header->obsolete = (struct file_section){};
        r = rewriter->recording->is_pipe ? flush(rewriter) : put_features(rewriter);
        if (r < 0)
                return r;
        return write_at(rewriter, header, header->size, 0);
}
