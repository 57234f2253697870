/* SPDX-License-Identifier: MIT */
#include "perfdata/sections.h"

#include <byteswap.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"

static int read_attributes(struct header *header)
{
        const struct file_header *file = &header->file;
        CLEANUP(buffer_deinit) struct buffer table = {}, ids = {};
        struct file_section id_section;

        if (file->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(id_section) || file->attrs.size == 0 ||
            file->attrs.size % file->attr_size != 0)
                return input_damaged(header->input, offsetof(struct file_header, attr_size),
                                     "%" PRIu64 " bytes cannot list events of %" PRIu64
                                     " bytes each",
                                     file->attrs.size, file->attr_size);

        int r = input_load(header->input, file->attrs, "the list of events", &table);
        for (size_t at = 0; r >= 0 && at < table.size; at += file->attr_size) {
                struct bytes attr = { table.data + at, file->attr_size - sizeof(id_section) };

                memcpy(&id_section, attr.data + attr.size, sizeof(id_section));
                r = input_load(header->input, id_section, "an event's list of ids", &ids);
                if (r >= 0)
                        r = header_add_attribute(header, file->attrs.offset + at, attr,
                                                 buffer_bytes(&ids));
        }
        return r;
}

static int read_trace_index(struct header *header, struct file_section section)
{
        struct buffer *content = &header->trace_index;

        int r = input_load(header->input, section, "the index of trace data", content);
        if (r < 0)
                return r;

        const struct trace_index *index = (const struct trace_index *)content->data;
        if (content->size < sizeof(*index) ||
            index->n_entries > (content->size - sizeof(*index)) / sizeof(index->entries[0]))
                return input_damaged(header->input, section.offset,
                                     "the index of trace data is too short for its entries");
        return 0;
}

static int read_feature(struct header *header, unsigned feature, struct file_section entry)
{
        CLEANUP(buffer_deinit) struct buffer content = {};
        struct file_section *section = &header->features[feature];

        int r = input_check_section(header->input, entry, "an entry in the table of features")
                        ?: input_read(header->input, section, sizeof(*section), entry.offset);
        if (r < 0)
                return r;
        if (feature == FEATURE_AUXTRACE)
                return read_trace_index(header, *section);

        const char *what = header_describe_feature(feature);
        if (!what)
                return input_check_section(header->input, *section, "a feature section");

        r = input_load(header->input, *section, what, &content);
        return r ?: header_learn_feature(header, feature, section->offset, buffer_bytes(&content));
}

/* perf gives the size of the data last of all. What it wrote until it was killed is still good. */
static void measure_unfinished(struct header *header)
{
        struct file_section *data = &header->file.data;
        const struct input *input = header->input;
        struct records records;
        struct record record;

        if (data->offset > input->size)
                return;
        records_init(&records, input,
                     (struct file_section){ data->offset, input->size - data->offset }, false);
        while (records_next(&records, &record) > 0)
                data->size = records.position - data->offset;
        records_deinit(&records);

        input->error->message[0] = '\0';
        memset(header->file.features, 0, sizeof(header->file.features));
        header->info.unfinished = true;
}

static int read_sections(struct header *header)
{
        const struct file_header *file = &header->file;

        if (file_header_has(file, FEATURE_DIR_FORMAT))
                return error_set(header->input->error, -ENOTSUP,
                                 "%s is one part of a recording made with perf record --threads; "
                                 "record again without that option",
                                 header->input->name);
        if (file->data.size == 0)
                measure_unfinished(header);
        if (file->data.size == 0)
                return input_damaged(header->input, offsetof(struct file_header, data.size),
                                     "the size of its data is 0, so perf record is still "
                                     "running or was killed");

        int r = read_attributes(header)
                        ?: input_check_section(header->input, file->data, "the data");

        struct file_section entry = { file->data.offset + file->data.size, sizeof(entry) };
        for (unsigned feature = 0; r >= 0 && feature < FEATURE_COUNT; feature++)
                if (file_header_has(file, feature)) {
                        r = read_feature(header, feature, entry);
                        entry.offset += entry.size;
                }
        return r;
}

int sections_read(struct header *header, const struct input *input)
{
        struct file_header *file = &header->file;

        *header = (struct header){
                .input = input,
                .info = { .clock_id = RECORDING_DEFAULT_CLOCK, .modified = input->modified },
        };

        int r = input_read(input, file, min_u64(sizeof(*file), input->size), 0);
        if (r < 0)
                return r;
        if (file->magic == bswap_64(FORMAT_MAGIC))
                return error_set(input->error, -ENOTSUP,
                                 "%s was recorded on a big-endian machine, which is not supported",
                                 input->name);
        if (file->magic != FORMAT_MAGIC)
                return error_set(
                        input->error, -EBADMSG, "%s is not a perf recording: %s", input->name,
                        input->size == 0 ? "it is empty" : "there is no PERFILE2 at offset 0");

        header->is_pipe = file->size == FORMAT_PIPE_HEADER_SIZE;
        struct file_section extent = { 0, header->is_pipe ? file->size : sizeof(*file) };
        r = input_check_section(input, extent, "the header");
        if (r < 0)
                return r;
        if (file->size != extent.size)
                return input_damaged(input, offsetof(struct file_header, size),
                                     "the header claims %" PRIu64 " bytes", file->size);
        if (!header->is_pipe)
                return read_sections(header);

        *file = (struct file_header){
                .magic = FORMAT_MAGIC,
                .size = extent.size,
                .data = { extent.size, input->size - extent.size },
        };
        return 0;
}
