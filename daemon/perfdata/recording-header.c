/* SPDX-License-Identifier: MIT */
/* What describes a recording: sections in file mode, records in pipe mode. */
#include <byteswap.h>
#include <inttypes.h>

#include "perfdata/recording-private.h"

#define MAX_ATTRIBUTES 65536
#define MAX_IDS (4 * MIB)

static int add_attribute(struct recording *recording, uint64_t offset, struct bytes description,
                         struct bytes ids)
{
        struct recording_facts *facts = &recording->facts;
        struct attribute attribute;
        const struct perf_event_attr *attr = &attribute.attr;

        if (recording->n_attributes == MAX_ATTRIBUTES ||
            recording->n_ids + ids.size / sizeof(uint64_t) > MAX_IDS)
                return recording_damaged(recording, offset,
                                         "it has more than %d events, or %" PRIu64 " event ids",
                                         MAX_ATTRIBUTES, MAX_IDS);

        bytes_read_padded(description, &attribute.attr, sizeof(attribute.attr));
        attribute.has_branch_counters = attr->branch_sample_type & FORMAT_BRANCH_COUNTERS;

        /* perf gives all events one clock. */
        if (recording->n_attributes == 0) {
                facts->clock_id = attr->use_clockid ? attr->clockid : RECORDING_DEFAULT_CLOCK;
                facts->timed = true;
        }
        if (!attr->sample_id_all || !(attr->sample_type & PERF_SAMPLE_TIME) ||
            !(attr->sample_type & PERF_SAMPLE_TID))
                facts->timed = false;

        struct event_id id = { .attribute = recording->n_attributes };
        if (ARRAY_APPEND(recording->attributes, recording->n_attributes, attribute) < 0)
                return recording_out_of_memory(recording);

        recording->ids_sorted = false;
        while (bytes_read(&ids, &id.id, sizeof(id.id)))
                if (ARRAY_APPEND(recording->ids, recording->n_ids, id) < 0)
                        return recording_out_of_memory(recording);
        return 0;
}

static int compare_ids(const void *a, const void *b)
{
        return compare_u64(((const struct event_id *)a)->id, ((const struct event_id *)b)->id);
}

const struct attribute *recording_find_attribute(struct recording *recording, uint64_t id)
{
        struct event_id key = { .id = id };

        if (recording->n_ids == 0)
                return NULL;
        if (!recording->ids_sorted)
                qsort(recording->ids, recording->n_ids, sizeof(key), compare_ids);
        recording->ids_sorted = true;

        const struct event_id *found =
                bsearch(&key, recording->ids, recording->n_ids, sizeof(key), compare_ids);
        return found ? &recording->attributes[found->attribute] : NULL;
}

/* A string in a feature is its padded size, and then itself. */
static bool take_feature_string(struct bytes *content, struct bytes *ret_string)
{
        uint32_t size;
        struct bytes padded;

        return bytes_read(content, &size, sizeof(size)) && bytes_take(content, size, &padded) &&
               bytes_take_string(&padded, ret_string);
}

static bool learn_host(struct recording *recording, struct bytes content)
{
        struct bytes host;

        if (!take_feature_string(&content, &host))
                return false;
        bytes_read_padded(host, recording->facts.host, sizeof(recording->facts.host) - 1);
        return true;
}

static bool learn_clock_data(struct recording *recording, struct bytes content)
{
        struct clock_data data;

        if (!bytes_read(&content, &data, sizeof(data)))
                return false;
        if (data.version == 1) {
                recording->facts.reference_realtime = data.realtime;
                recording->facts.reference_time = data.time;
        }
        return true;
}

static void share_branch_counters(struct attribute *members, size_t n_members)
{
        bool any = false;

        for (size_t i = 0; i < n_members; i++)
                any |= members[i].has_branch_counters;
        for (size_t i = 0; i < n_members; i++)
                members[i].has_branch_counters = any;
}

static bool learn_groups(struct recording *recording, struct bytes content)
{
        uint32_t n_groups;
        uint64_t end = 0;

        if (!bytes_read(&content, &n_groups, sizeof(n_groups)))
                return false;
        for (uint32_t i = 0; i < n_groups; i++) {
                struct bytes name;
                struct {
                        uint32_t leader, n_members;
                } group;

                if (!take_feature_string(&content, &name) ||
                    !bytes_read(&content, &group, sizeof(group)))
                        return false;

                /* perf inject can remove events, and yet keep this feature as it was. */
                if (group.leader < end || group.leader >= recording->n_attributes)
                        continue;
                end = min_u64((uint64_t)group.leader + group.n_members, recording->n_attributes);
                share_branch_counters(recording->attributes + group.leader, end - group.leader);
        }
        return true;
}

static bool check_build_ids(struct recording *recording, struct bytes content)
{
        struct bytes entry;
        const char *path;

        while (content.size > 0)
                if (!build_ids_take(&content, &entry, &path))
                        return false;
        return true;
}

static const struct feature_reader {
        unsigned feature;
        const char *what;
        bool (*learn)(struct recording *recording, struct bytes content);
} feature_readers[] = {
        { FEATURE_BUILD_ID, "the table of build ids", check_build_ids },
        { FEATURE_HOSTNAME, "the host name", learn_host },
        { FEATURE_GROUP_DESC, "the list of event groups", learn_groups },
        { FEATURE_CLOCK_DATA, "the clock reference", learn_clock_data },
};

static const struct feature_reader *find_feature_reader(uint64_t feature)
{
        for (size_t i = 0; i < N_ELEMENTS(feature_readers); i++)
                if (feature_readers[i].feature == feature)
                        return &feature_readers[i];
        return NULL;
}

static int learn_feature(struct recording *recording, const struct feature_reader *reader,
                         uint64_t offset, struct bytes content)
{
        if (content.size > 0 && !reader->learn(recording, content))
                return recording_damaged(recording, offset, "%s is malformed", reader->what);
        return 0;
}

static int learn_feature_record(struct recording *recording, struct bytes body)
{
        uint64_t offset = recording->stream.offset, feature;

        if (!bytes_read(&body, &feature, sizeof(feature)))
                return recording_damaged(recording, offset, "a feature record is empty");

        const struct feature_reader *reader = find_feature_reader(feature);
        return reader ? learn_feature(recording, reader, offset, body) : 0;
}

static int learn_attribute_record(struct recording *recording, struct bytes body)
{
        uint64_t offset = recording->stream.offset;
        struct perf_event_attr attr;
        struct bytes description;

        bytes_read_padded(body, &attr, sizeof(attr));
        if (attr.size < PERF_ATTR_SIZE_VER0 || !bytes_take(&body, attr.size, &description))
                return recording_damaged(recording, offset,
                                         "an event's description claims %" PRIu32 " bytes",
                                         attr.size);
        return add_attribute(recording, offset, description, body);
}

static int learn_conversion(struct recording *recording, struct bytes body)
{
        struct record_time_conv record;

        bytes_read_padded(body, &record, sizeof(record));
        if (body.size < offsetof(struct record_time_conv, cycles) || record.shift >= 64)
                return recording_damaged(recording, recording->stream.offset,
                                         "the time conversion is malformed");

        bool has_flags = body.size > offsetof(struct record_time_conv, has_zero);
        if (record.multiplier == 0 || (has_flags && !record.has_zero))
                return 0;

        recording->facts.has_conversion = true;
        recording->facts.conversion = (struct time_conversion){
                .shift = record.shift,
                .multiplier = record.multiplier,
                .zero = record.zero,
                .cycles = record.is_short ? record.cycles : 0,
                .mask = record.is_short ? record.mask : 0,
        };
        return 0;
}

int recording_learn(struct recording *recording, const struct record *record)
{
        switch (record->header.type) {
        case RECORD_ATTR:
                return recording->is_pipe ? learn_attribute_record(recording, record->body) : 0;
        case RECORD_FEATURE:
                return learn_feature_record(recording, record->body);
        case RECORD_TIME_CONV:
                return learn_conversion(recording, record->body);
        case RECORD_AUXTRACE:
                recording->facts.has_trace = true;
                if (ARRAY_APPEND(recording->traces, recording->n_traces, recording->stream.offset) <
                    0)
                        return recording_out_of_memory(recording);
                return 0;
        default:
                return 0;
        }
}

static int read_attributes(struct recording *recording)
{
        const struct file_header *header = &recording->header;
        CLEANUP(buffer_deinit) struct buffer table = {}, ids = {};
        struct file_section id_section;

        if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(id_section) ||
            header->attrs.size == 0 || header->attrs.size % header->attr_size != 0)
                return recording_damaged(recording, offsetof(struct file_header, attr_size),
                                         "%" PRIu64 " bytes cannot list events of %" PRIu64
                                         " bytes each",
                                         header->attrs.size, header->attr_size);

        int r = recording_load(recording, header->attrs, "the list of events", &table);
        for (size_t at = 0; r >= 0 && at < table.size; at += header->attr_size) {
                struct bytes attr = { table.data + at, header->attr_size - sizeof(id_section) };

                memcpy(&id_section, attr.data + attr.size, sizeof(id_section));
                r = recording_load(recording, id_section, "an event's list of ids", &ids);
                if (r >= 0)
                        r = add_attribute(recording, header->attrs.offset + at, attr,
                                          (struct bytes){ ids.data, ids.size });
        }
        return r;
}

static int read_feature(struct recording *recording, unsigned feature, struct file_section entry)
{
        CLEANUP(buffer_deinit) struct buffer content = {};
        struct file_section *section = &recording->features[feature];

        int r = recording_check_section(recording, entry, "an entry in the table of features");
        if (r < 0)
                return r;
        r = recording_read(recording, section, sizeof(*section), entry.offset);
        if (r < 0)
                return r;

        const struct feature_reader *reader = find_feature_reader(feature);
        if (!reader)
                return recording_check_section(recording, *section, "a feature section");

        r = recording_load(recording, *section, reader->what, &content);
        if (r < 0)
                return r;
        return learn_feature(recording, reader, section->offset,
                             (struct bytes){ content.data, content.size });
}

static int read_sections(struct recording *recording)
{
        const struct file_header *header = &recording->header;

        if (file_header_has(header, FEATURE_DIR_FORMAT))
                return fault_set(recording->fault, -ENOTSUP,
                                 "%s is one part of a recording made with perf record --threads; "
                                 "record again without that option",
                                 recording->name);
        if (header->data.size == 0)
                return recording_damaged(recording, offsetof(struct file_header, data.size),
                                         "the size of its data is 0, so perf record is still "
                                         "running or was killed");

        int r = read_attributes(recording);
        if (r < 0)
                return r;
        r = recording_check_section(recording, header->data, "the data");

        struct file_section entry = { header->data.offset + header->data.size, sizeof(entry) };
        for (unsigned feature = 0; r >= 0 && feature < FEATURE_COUNT; feature++)
                if (file_header_has(header, feature)) {
                        r = read_feature(recording, feature, entry);
                        entry.offset += entry.size;
                }
        return r;
}

int recording_read_header(struct recording *recording)
{
        struct file_header *header = &recording->header;

        int r = recording_read(recording, header, min_u64(sizeof(*header), recording->size), 0);
        if (r < 0)
                return r;
        if (header->magic == bswap_64(FORMAT_MAGIC))
                return fault_set(recording->fault, -ENOTSUP,
                                 "%s was recorded on a big-endian machine, which is not supported",
                                 recording->name);
        if (header->magic != FORMAT_MAGIC)
                return fault_set(recording->fault, -EBADMSG, "%s is not a perf recording: %s",
                                 recording->name,
                                 recording->size == 0 ? "it is empty"
                                                      : "there is no PERFILE2 at offset 0");

        recording->is_pipe = header->size == FORMAT_PIPE_HEADER_SIZE;
        struct file_section extent = { 0, recording->is_pipe ? header->size : sizeof(*header) };
        r = recording_check_section(recording, extent, "the header");
        if (r < 0)
                return r;
        if (header->size != extent.size)
                return recording_damaged(recording, offsetof(struct file_header, size),
                                         "the header claims %" PRIu64 " bytes", header->size);
        if (!recording->is_pipe)
                return read_sections(recording);

        *header = (struct file_header){
                .magic = FORMAT_MAGIC,
                .size = extent.size,
                .data = { extent.size, recording->size - extent.size },
        };
        return 0;
}
