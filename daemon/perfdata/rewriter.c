/* SPDX-License-Identifier: MIT */
#include "perfdata/rewriter.h"

#include <fcntl.h>
#include <search.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "perfdata/buildids.h"

#define CHUNK_SIZE (64 * KIB)

struct rewriter {
        const struct input *input;
        const struct header *original;
        struct file_header header;

        FILE *output;
        char output_buffer[4 * CHUNK_SIZE];
        int failure; /* the first, after which nothing more is written */

        bool unwound;
        struct buffer sample;

        /* In pipe mode, mappings must wait for the records that describe the events. */
        bool holding;
        struct buffer mappings;

        uint64_t *traces; /* where each of the recording's is now */
        size_t n_traces;

        void *added_paths;             /* a tsearch() tree of the files in... */
        struct buffer added_build_ids; /* ...these entries for the build-id table */
};

static uint64_t position(const struct rewriter *rewriter)
{
        return (uint64_t)ftello(rewriter->output);
}

static int write_failed(struct rewriter *rewriter)
{
        return rewriter->failure = error_set(rewriter->input->error, negative_errno(),
                                             "cannot write the output: %m");
}

static void seek(struct rewriter *rewriter, uint64_t offset)
{
        if (!rewriter->failure && fseeko(rewriter->output, (off_t)offset, SEEK_SET) < 0)
                write_failed(rewriter);
}

static void put(struct rewriter *rewriter, const void *data, size_t size)
{
        if (!rewriter->failure && size > 0 && fwrite_unlocked(data, size, 1, rewriter->output) != 1)
                write_failed(rewriter);
}

static void put_section(struct rewriter *rewriter, struct file_section section)
{
        uint8_t chunk[CHUNK_SIZE];

        for (uint64_t done = 0; !rewriter->failure && done < section.size; done += sizeof(chunk)) {
                size_t size = min_u64(section.size - done, sizeof(chunk));

                rewriter->failure = input_read(rewriter->input, chunk, size, section.offset + done);
                put(rewriter, chunk, size);
        }
}

/* Makes the attributes at this offset those of plain call chains. They may be of any version. */
static void drop_copies(struct buffer *table, size_t offset, size_t size)
{
        struct perf_event_attr attr;

        size = min_u64(size, sizeof(attr));
        bytes_read_padded((struct bytes){ table->data + offset, size }, &attr, sizeof(attr));
        if (!attr_copies_stacks(&attr))
                return;
        attr.sample_type &= ~(uint64_t)SAMPLE_COPY_FIELDS;
        attr.sample_regs_user = attr.sample_stack_user = attr.exclude_callchain_user = 0;
        buffer_set(table, offset, &attr, size);
}

/* They are laid out afresh, since perf inject may have put them after the data. */
static void put_attributes(struct rewriter *rewriter)
{
        struct file_header *header = &rewriter->header;
        CLEANUP(buffer_deinit) struct buffer table = {};
        struct file_section ids;

        rewriter->failure =
                input_load(rewriter->input, header->attrs, "the list of events", &table);
        if (rewriter->failure)
                return;

        for (size_t end = header->attr_size; end <= table.size; end += header->attr_size) {
                uint64_t offset = position(rewriter);

                memcpy(&ids, table.data + end - sizeof(ids), sizeof(ids));
                put_section(rewriter, ids);
                ids.offset = offset;
                buffer_set(&table, end - sizeof(ids), &ids, sizeof(ids));
                if (rewriter->unwound)
                        drop_copies(&table, end - header->attr_size,
                                    header->attr_size - sizeof(ids));
        }

        header->attrs.offset = position(rewriter);
        put(rewriter, table.data, table.size);
}

int rewriter_new(struct recording *recording, int fd, bool unwound, struct rewriter **ret_rewriter)
{
        CLEANUP(rewriter_freep) struct rewriter *rewriter = xcalloc(1, sizeof(*rewriter));
        CLEANUP(closep) int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

        rewriter->input = &recording->input;
        rewriter->original = &recording->header;
        rewriter->header = recording->header.file;
        rewriter->unwound = unwound;
        rewriter->holding = recording->header.is_pipe;

        rewriter->output = copy < 0 ? NULL : fdopen(copy, "w");
        if (!rewriter->output)
                return write_failed(rewriter);
        steal_fd(&copy);
        setbuffer(rewriter->output, rewriter->output_buffer, sizeof(rewriter->output_buffer));

        /* The header is written last, so that what is unfinished is no recording. */
        seek(rewriter, rewriter->header.size);
        if (!rewriter->failure && !recording->header.is_pipe)
                put_attributes(rewriter);
        if (rewriter->failure)
                return rewriter->failure;

        rewriter->header.data.offset = position(rewriter);
        *ret_rewriter = STEAL(rewriter);
        return 0;
}

void rewriter_free(struct rewriter *rewriter)
{
        fclosep(&rewriter->output);
        buffer_deinit(&rewriter->mappings);
        buffer_deinit(&rewriter->sample);
        buffer_deinit(&rewriter->added_build_ids);
        tdestroy(rewriter->added_paths, free);
        free(rewriter->traces);
        free(rewriter);
}

static void put_mappings(struct rewriter *rewriter)
{
        struct bytes mappings = buffer_bytes(&rewriter->mappings);

        rewriter->holding = false;
        rewriter->mappings.size = 0;
        put(rewriter, mappings.data, mappings.size);
}

static bool announces_compression(uint32_t type, struct bytes raw)
{
        uint64_t feature;

        return type == RECORD_FEATURE && bytes_skip(&raw, sizeof(struct perf_event_header)) &&
               bytes_read(&raw, &feature, sizeof(feature)) && feature == FEATURE_COMPRESSED;
}

int rewriter_copy(struct rewriter *rewriter, const struct event *event)
{
        struct perf_event_header header;

        memcpy(&header, event->raw.data, sizeof(header));
        if (announces_compression(header.type, event->raw))
                return 0;

        if (header.type < RECORD_FIRST_OF_TOOL || header.type == RECORD_FINISHED_ROUND)
                put_mappings(rewriter);
        if (header.type == RECORD_AUXTRACE)
                XAPPEND(rewriter->traces, rewriter->n_traces, position(rewriter));
        put(rewriter, event->raw.data, event->raw.size);
        if (event->payload.size > 0)
                put_section(rewriter, event->payload);
        return rewriter->failure;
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

static void append_between(struct buffer *buffer, const uint8_t *start, const uint8_t *end)
{
        buffer_append(buffer, start, (size_t)(end - start));
}

/* The kernel's part stays. */
static void append_chain(struct buffer *buffer, const struct event *event,
                         const uint64_t *addresses, size_t count)
{
        struct bytes old = event->sample.chain;
        size_t start = buffer->size;
        uint64_t word = 0;

        buffer_append(buffer, &word, sizeof(word));
        while (bytes_read(&old, &word, sizeof(word)) && word != (uint64_t)PERF_CONTEXT_USER)
                buffer_append(buffer, &word, sizeof(word));
        if (count > 0)
                buffer_append(buffer, &(uint64_t){ PERF_CONTEXT_USER }, sizeof(word));
        buffer_append(buffer, addresses, count * sizeof(word));
        word = (buffer->size - start) / sizeof(word) - 1;
        buffer_set(buffer, start, &word, sizeof(word));
}

int rewriter_copy_unwound(struct rewriter *rewriter, const struct event *event, uint64_t ip,
                          const uint64_t *addresses, size_t count)
{
        struct bytes raw = event->raw, chain = event->sample.chain_field,
                     copy = event->sample.copy_fields;
        bool has_identifier = event->attr->sample_type & PERF_SAMPLE_IDENTIFIER;
        struct buffer *sample = &rewriter->sample;

        sample->size = 0;
        append_between(sample, raw.data, chain.data);
        append_chain(sample, event, addresses, count);
        append_between(sample, chain.data + chain.size, copy.data);
        append_between(sample, copy.data + copy.size, raw.data + raw.size);
        exit_unless_allocated(!sample->failed);
        if (sample->size > FORMAT_MAX_RECORD_SIZE)
                return error_set(rewriter->input->error, -E2BIG,
                                 "a sample of %s has no room for its call chain",
                                 rewriter->input->name);

        if (event->sample.in_user)
                buffer_set(sample,
                           sizeof(struct perf_event_header) + has_identifier * sizeof(uint64_t),
                           &ip, sizeof(ip));
        set_record_size(sample, 0);
        put(rewriter, sample->data, sample->size);
        return rewriter->failure;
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
                .range = { mapping->hidden ? FORMAT_HIDDEN_PID : mapping->pid, mapping->pid,
                           mapping->address, mapping->size, mapping->offset },
                .file = { .protection = PROT_READ | PROT_EXEC, .flags = MAP_PRIVATE },
        };

        if (mapping->is_data) {
                record.header.misc |= PERF_RECORD_MISC_MMAP_DATA;
                record.file.protection = PROT_READ;
        }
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

static void note_build_id(struct rewriter *rewriter, const struct added_mapping *mapping)
{
        struct buffer *entries = &rewriter->added_build_ids;
        size_t start = entries->size;

        if (!mapping->build_id || tfind(mapping->path, &rewriter->added_paths, compare_paths))
                return;

        allocated(tsearch(allocated(strdup(mapping->path)), &rewriter->added_paths, compare_paths));

        struct build_id_entry entry = {
                .header.misc = PERF_RECORD_MISC_USER | BUILD_ID_ENTRY_HAS_SIZE,
                .machine_pid = -1,
                .size = BUILD_ID_SIZE,
        };
        memcpy(entry.bytes, mapping->build_id, BUILD_ID_SIZE);
        buffer_append(entries, &entry, sizeof(entry));
        append_path(entries, start, mapping->path);
        set_record_size(entries, start);
}

int rewriter_add_mapping(struct rewriter *rewriter, const struct added_mapping *mapping)
{
        if (rewriter->original->n_attributes == 0)
                return error_set(rewriter->input->error, -EINVAL,
                                 "cannot add a mapping before %s has described an event",
                                 rewriter->input->name);
        if (strlen(mapping->path) >= PATH_MAX)
                return error_set(rewriter->input->error, -ENAMETOOLONG,
                                 "cannot refer to %.200s...: %m", mapping->path);

        append_mapping(&rewriter->mappings, &rewriter->original->attributes[0].attr, mapping);
        note_build_id(rewriter, mapping);
        exit_unless_allocated(!rewriter->mappings.failed && !rewriter->added_build_ids.failed);
        if (!rewriter->holding)
                put_mappings(rewriter);
        return rewriter->failure;
}

void rewriter_require_build_ids(struct rewriter *rewriter)
{
        rewriter->header.features[FEATURE_BUILD_ID / 64] |= UINT64_C(1) << (FEATURE_BUILD_ID % 64);
}

/* `perf buildid-list` reads only this table. What it said of the added files is replaced. */
static void put_build_ids(struct rewriter *rewriter)
{
        struct bytes table = buffer_bytes(&rewriter->original->build_ids);

        for (struct recorded_build_id entry; build_ids_take(&table, &entry);)
                if (!tfind(entry.path, &rewriter->added_paths, compare_paths))
                        put(rewriter, entry.raw.data, entry.raw.size);
        put(rewriter, rewriter->added_build_ids.data, rewriter->added_build_ids.size);
}

static void put_trace_index(struct rewriter *rewriter)
{
        const struct header *original = rewriter->original;
        const struct trace_index *index = (const struct trace_index *)original->trace_index.data;

        put(rewriter, index, sizeof(*index));
        for (uint64_t i = 0; !rewriter->failure && i < index->n_entries; i++) {
                struct file_section entry = index->entries[i];
                const uint64_t *trace = header_find_trace(original, entry.offset);

                if (!trace || rewriter->n_traces != original->n_traces) {
                        rewriter->failure = error_set(rewriter->input->error, -EINVAL,
                                                      "not all trace data of %s was copied",
                                                      rewriter->input->name);
                        return;
                }
                entry.offset = rewriter->traces[trace - original->traces];
                put(rewriter, &entry, sizeof(entry));
        }
}

/* Each has its attributes, the number of its ids, its name and those ids. samply goes by these. */
static void put_event_descriptions(struct rewriter *rewriter)
{
        CLEANUP(buffer_deinit) struct buffer table = {};
        uint32_t head[2], sizes[2];

        rewriter->failure = rewriter->failure
                                    ?: input_load(rewriter->input,
                                                  rewriter->original->features[FEATURE_EVENT_DESC],
                                                  "the events' descriptions", &table);

        struct bytes rest = buffer_bytes(&table), attr;
        bool whole = bytes_read(&rest, head, sizeof(head));
        while (whole && bytes_take(&rest, head[1], &attr) &&
               bytes_read(&rest, sizes, sizeof(sizes))) {
                drop_copies(&table, (size_t)(attr.data - table.data), attr.size);
                whole = bytes_skip(&rest, sizes[1] + (uint64_t)sizes[0] * sizeof(uint64_t));
        }
        put(rewriter, table.data, table.size);
}

static void put_features(struct rewriter *rewriter)
{
        struct file_header *header = &rewriter->header;
        struct file_section table[FEATURE_COUNT] = {}, *entry = table;
        uint64_t table_offset = position(rewriter);
        size_t table_size = 0;

        header->features[FEATURE_COMPRESSED / 64] &= ~(UINT64_C(1) << (FEATURE_COMPRESSED % 64));
        for (unsigned feature = 0; feature < FEATURE_COUNT; feature++)
                if (file_header_has(header, feature))
                        table_size += sizeof(*entry);

        put(rewriter, table, table_size);
        for (unsigned feature = 0; feature < FEATURE_COUNT; feature++)
                if (file_header_has(header, feature)) {
                        uint64_t offset = position(rewriter);

                        if (feature == FEATURE_BUILD_ID)
                                put_build_ids(rewriter);
                        else if (feature == FEATURE_EVENT_DESC && rewriter->unwound)
                                put_event_descriptions(rewriter);
                        else if (feature == FEATURE_AUXTRACE)
                                put_trace_index(rewriter);
                        else
                                put_section(rewriter, rewriter->original->features[feature]);
                        *entry++ = (struct file_section){ offset, position(rewriter) - offset };
                }
        seek(rewriter, table_offset);
        put(rewriter, table, table_size);
}

int rewriter_finish(struct rewriter *rewriter)
{
        struct file_header *header = &rewriter->header;

        put_mappings(rewriter);
        header->data.size = position(rewriter) - header->data.offset;
        header->obsolete = (struct file_section){};
        if (!rewriter->original->is_pipe)
                put_features(rewriter);
        seek(rewriter, 0);
        put(rewriter, header, header->size);
        if (!rewriter->failure && fflush(rewriter->output) != 0)
                write_failed(rewriter);
        return rewriter->failure;
}
