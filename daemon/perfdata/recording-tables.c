/* SPDX-License-Identifier: MIT */
/*
 * The two feature sections that the rewriter changes. The reader checks them, so that damage is
 * known before anything is written.
 */
#include <inttypes.h>

#include "perfdata/recording-private.h"

bool build_ids_take(struct bytes *table, struct bytes *ret_entry, const char **ret_path)
{
        struct perf_event_header header;
        struct bytes path;

        bytes_read_padded(*table, &header, sizeof(header));
        if (!bytes_take(table, header.size, ret_entry))
                return false;

        struct bytes tail = *ret_entry;
        if (!bytes_skip(&tail, sizeof(struct build_id_entry)) || !bytes_take_string(&tail, &path))
                return false;
        *ret_path = (const char *)path.data;
        return true;
}

int recording_load_trace_index(struct recording *recording, struct buffer *content,
                               struct trace_index **ret_index)
{
        struct file_section section = recording->features[FEATURE_AUXTRACE];

        int r = recording_load(recording, section, "the index of trace data", content);
        if (r < 0)
                return r;

        struct trace_index *index = *ret_index = (struct trace_index *)content->data;
        if (content->size < sizeof(*index) ||
            index->n_entries > (content->size - sizeof(*index)) / sizeof(index->entries[0]))
                return recording_damaged(recording, section.offset,
                                         "the index of trace data is too short for its entries");
        return 0;
}

static int compare_offsets(const void *a, const void *b)
{
        return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

const uint64_t *recording_find_trace(const struct recording *recording, uint64_t offset)
{
        if (recording->n_traces == 0)
                return NULL;
        return bsearch(&offset, recording->traces, recording->n_traces, sizeof(offset),
                       compare_offsets);
}

int recording_check_trace_index(struct recording *recording)
{
        CLEANUP(buffer_deinit) struct buffer content = {};
        struct trace_index *index;

        if (!file_header_has(&recording->header, FEATURE_AUXTRACE))
                return 0;

        int r = recording_load_trace_index(recording, &content, &index);
        if (r < 0)
                return r;
        for (uint64_t i = 0; i < index->n_entries; i++)
                if (!recording_find_trace(recording, index->entries[i].offset))
                        return recording_damaged(recording,
                                                 recording->features[FEATURE_AUXTRACE].offset,
                                                 "the index of trace data points to offset %" PRIu64
                                                 ", where there is none",
                                                 index->entries[i].offset);
        return 0;
}
