/* SPDX-License-Identifier: MIT */
#include "perfdata/header.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "perfdata/buildids.h"

#define MAX_ATTRIBUTES 65536
#define MAX_IDS (4 * MIB)

struct event_id {
        uint64_t id;
        size_t attribute;
};

int header_add_attribute(struct header *header, uint64_t offset, struct bytes description,
                         struct bytes ids)
{
        struct recording_info *info = &header->info;
        struct attribute attribute = { .first = UINT64_MAX };
        const struct perf_event_attr *attr = &attribute.attr;

        if (header->n_attributes == MAX_ATTRIBUTES ||
            header->n_ids + ids.size / sizeof(uint64_t) > MAX_IDS)
                return input_damaged(header->input, offset,
                                     "it has more than %d events, or %" PRIu64 " event ids",
                                     MAX_ATTRIBUTES, MAX_IDS);

        bytes_read_padded(description, &attribute.attr, sizeof(attribute.attr));
        attribute.has_branch_counters = attr->branch_sample_type & FORMAT_BRANCH_COUNTERS;

        /* perf gives all events one clock. */
        if (header->n_attributes == 0) {
                info->clock_id = attr->use_clockid ? attr->clockid : RECORDING_DEFAULT_CLOCK;
                info->timed = true;
        }
        if (!attr->sample_id_all || !(attr->sample_type & PERF_SAMPLE_TIME) ||
            !(attr->sample_type & PERF_SAMPLE_TID))
                info->timed = false;

        struct event_id id = { .attribute = header->n_attributes };
        XAPPEND(header->attributes, header->n_attributes, attribute);

        header->ids_sorted = false;
        while (bytes_read(&ids, &id.id, sizeof(id.id)))
                XAPPEND(header->ids, header->n_ids, id);
        return 0;
}

DEFINE_COMPARE(compare_ids, struct event_id, id)

const struct attribute *header_find_attribute(struct header *header, uint64_t id)
{
        struct event_id key = { .id = id };

        if (header->n_ids == 0)
                return NULL;
        if (!header->ids_sorted)
                qsort(header->ids, header->n_ids, sizeof(key), compare_ids);
        header->ids_sorted = true;

        const struct event_id *found =
                bsearch(&key, header->ids, header->n_ids, sizeof(key), compare_ids);
        return found ? &header->attributes[found->attribute] : NULL;
}

/* A string in a feature is its padded size, and then itself. */
static bool take_feature_string(struct bytes *content, struct bytes *ret_string)
{
        uint32_t size;
        struct bytes padded;

        return bytes_read(content, &size, sizeof(size)) && bytes_take(content, size, &padded) &&
               bytes_take_string(&padded, ret_string);
}

static bool learn_string(struct bytes content, char *text, size_t size)
{
        struct bytes string;

        if (!take_feature_string(&content, &string))
                return false;
        bytes_read_padded(string, text, size - 1);
        return true;
}

static bool learn_host(struct header *header, struct bytes content)
{
        return learn_string(content, header->info.host, sizeof(header->info.host));
}

static bool learn_release(struct header *header, struct bytes content)
{
        return learn_string(content, header->info.release, sizeof(header->info.release));
}

static bool learn_architecture(struct header *header, struct bytes content)
{
        return learn_string(content, header->info.architecture, sizeof(header->info.architecture));
}

static bool learn_clock_data(struct header *header, struct bytes content)
{
        struct clock_data data;

        if (!bytes_read(&content, &data, sizeof(data)))
                return false;
        if (data.version == 1) {
                header->info.reference_realtime = data.realtime;
                header->info.reference_time = data.time;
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

static bool learn_groups(struct header *header, struct bytes content)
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
                if (group.leader < end || group.leader >= header->n_attributes)
                        continue;
                end = min_u64((uint64_t)group.leader + group.n_members, header->n_attributes);
                share_branch_counters(header->attributes + group.leader, end - group.leader);
        }
        return true;
}

/* perf inject can remove events, so each is known by its first id. */
static bool learn_names(struct header *header, struct bytes content)
{
        uint32_t n_events, attr_size, n_ids;
        struct bytes name, ids;
        uint64_t id;

        if (!bytes_read(&content, &n_events, sizeof(n_events)) ||
            !bytes_read(&content, &attr_size, sizeof(attr_size)))
                return false;
        for (uint32_t i = 0; i < n_events; i++) {
                if (!bytes_skip(&content, attr_size) ||
                    !bytes_read(&content, &n_ids, sizeof(n_ids)) ||
                    !take_feature_string(&content, &name) ||
                    !bytes_take(&content, n_ids * sizeof(id), &ids))
                        return false;

                const struct attribute *it = bytes_read(&ids, &id, sizeof(id))
                                                     ? header_find_attribute(header, id)
                                                     : NULL;
                if (it)
                        bytes_read_padded(name, header->attributes[it - header->attributes].name,
                                          sizeof(it->name) - 1);
        }
        return true;
}

static bool learn_build_ids(struct header *header, struct bytes content)
{
        struct recorded_build_id entry;

        buffer_append(&header->build_ids, content.data, content.size);
        while (content.size > 0)
                if (!build_ids_take(&content, &entry))
                        return false;
        return true;
}

static const struct feature_reader {
        unsigned feature;
        const char *what;
        bool (*learn)(struct header *header, struct bytes content);
} feature_readers[] = {
        { FEATURE_BUILD_ID, "the table of build ids", learn_build_ids },
        { FEATURE_HOSTNAME, "the host name", learn_host },
        { FEATURE_OSRELEASE, "the kernel's release", learn_release },
        { FEATURE_ARCH, "the architecture", learn_architecture },
        { FEATURE_EVENT_DESC, "the list of event names", learn_names },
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

const char *header_describe_feature(uint64_t feature)
{
        const struct feature_reader *reader = find_feature_reader(feature);

        return reader ? reader->what : NULL;
}

int header_learn_feature(struct header *header, uint64_t feature, uint64_t offset,
                         struct bytes content)
{
        const struct feature_reader *reader = find_feature_reader(feature);

        if (reader && content.size > 0 && !reader->learn(header, content))
                return input_damaged(header->input, offset, "%s is malformed", reader->what);
        if (header->build_ids.failed)
                return error_set(header->input->error, -ENOMEM,
                                 "cannot read the build ids of %s: %m", header->input->name);
        return 0;
}

static int learn_feature_record(struct header *header, uint64_t offset, struct bytes body)
{
        uint64_t feature;

        if (!bytes_read(&body, &feature, sizeof(feature)))
                return input_damaged(header->input, offset, "a feature record is empty");
        return header_learn_feature(header, feature, offset, body);
}

static int learn_attribute_record(struct header *header, uint64_t offset, struct bytes body)
{
        struct perf_event_attr attr;
        struct bytes description;

        bytes_read_padded(body, &attr, sizeof(attr));
        if (attr.size < PERF_ATTR_SIZE_VER0 || !bytes_take(&body, attr.size, &description))
                return input_damaged(header->input, offset,
                                     "an event's description claims %" PRIu32 " bytes", attr.size);
        return header_add_attribute(header, offset, description, body);
}

static int learn_conversion(struct header *header, uint64_t offset, struct bytes body)
{
        struct record_time_conv record;

        bytes_read_padded(body, &record, sizeof(record));
        if (body.size < offsetof(struct record_time_conv, cycles) || record.shift >= 64)
                return input_damaged(header->input, offset, "the time conversion is malformed");

        bool has_flags = body.size > offsetof(struct record_time_conv, has_zero);
        if (record.multiplier == 0 || (has_flags && !record.has_zero))
                return 0;

        header->info.has_conversion = true;
        header->info.conversion = (struct time_conversion){
                .shift = record.shift,
                .multiplier = record.multiplier,
                .zero = record.zero,
                .cycles = record.is_short ? record.cycles : 0,
                .mask = record.is_short ? record.mask : 0,
        };
        return 0;
}

int header_learn(struct header *header, const struct record *record)
{
        switch (record->header.type) {
        case RECORD_ATTR:
                return header->is_pipe
                               ? learn_attribute_record(header, record->offset, record->body)
                               : 0;
        case RECORD_FEATURE:
                return learn_feature_record(header, record->offset, record->body);
        case RECORD_BUILD_ID:
                buffer_append(&header->build_id_records, record->raw.data, record->raw.size);
                exit_unless_allocated(!header->build_id_records.failed);
                return 0;
        case RECORD_TIME_CONV:
                return learn_conversion(header, record->offset, record->body);
        case RECORD_AUXTRACE_INFO:
                header->info.has_trace = true;
                bytes_read_padded(record->body, &header->trace_info, sizeof(header->trace_info));
                return 0;
        case RECORD_AUXTRACE:
                header->info.has_trace = true;
                header->info.trace_size += record->payload.size;
                XAPPEND(header->traces, header->n_traces, record->offset);
                return 0;
        default:
                kernel_map_learn(&header->kernel, record);
                return 0;
        }
}

void header_deinit(struct header *header)
{
        buffer_deinit(&header->build_ids);
        buffer_deinit(&header->trace_index);
        buffer_deinit(&header->build_id_records);
        kernel_map_deinit(&header->kernel);
        free(header->attributes);
        free(header->ids);
        free(header->traces);
}

const uint64_t *header_find_trace(const struct header *header, uint64_t offset)
{
        if (header->n_traces == 0)
                return NULL;
        return bsearch(&offset, header->traces, header->n_traces, sizeof(offset), compare_u64_at);
}

int header_check(const struct header *header)
{
        const struct trace_index *index = (const struct trace_index *)header->trace_index.data;

        if (header->n_attributes == 0)
                return input_damaged(header->input, header->input->size,
                                     "it ends before it has described any event");
        for (uint64_t i = 0; index && i < index->n_entries; i++)
                if (!header_find_trace(header, index->entries[i].offset))
                        return input_damaged(header->input,
                                             header->features[FEATURE_AUXTRACE].offset,
                                             "the index of trace data points to offset %" PRIu64
                                             ", where there is none",
                                             index->entries[i].offset);
        return 0;
}
