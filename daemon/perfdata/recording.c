/* SPDX-License-Identifier: MIT */
#include "perfdata/recording.h"

#include "base/alloc.h"
#include "perfdata/preamble.h"
#include "perfdata/sections.h"

#define EVENTS_PER_PROGRESS 16384

int recording_open(const char *path, const char *scratch_dir, struct error *error,
                   struct recording **ret_recording)
{
        CLEANUP(recording_freep) struct recording *recording = xcalloc(1, sizeof(*recording));
        struct input *input = &recording->input;
        struct header *header = &recording->header;

        int r = input_init(input, path, scratch_dir, error) ?: sections_read(header, input) ?: preamble_load(path, header, &recording->preamble);
        if (r < 0)
                return r;
        records_init(&recording->records, input, header->file.data, header->is_pipe);
        recording->records.unfinished = header->info.unfinished;
        recording->unread_preamble = buffer_bytes(&recording->preamble);
        *ret_recording = STEAL(recording);
        return 0;
}

void recording_free(struct recording *recording)
{
        closep(&recording->input.fd);
        header_deinit(&recording->header);
        records_deinit(&recording->records);
        buffer_deinit(&recording->scratch);
        buffer_deinit(&recording->preamble);
        free(recording);
}

static void tally(struct header *header, const struct event *event)
{
        struct recording_info *info = &header->info;

        info->trace_size += event->trace_size;
        info->n_trace_losses += event->trace_lost;
        if (event->time != 0 && event->time < FORMAT_UNDATED) {
                info->first_time = min_u64(info->first_time ?: event->time, event->time);
                info->last_time = max_u64(info->last_time, event->time);
        }
        if (!event->attr)
                return;

        struct attribute *it = &header->attributes[attribute_of(event->attr) - header->attributes];
        it->n_samples++;
        it->first = min_u64(it->first, event->time);
        it->last = max_u64(it->last, event->time);
}

static bool is_wanted(const struct recording *recording, const struct event *event)
{
        return !recording->only_pids || event->kind != EVENT_SAMPLE ||
               rangemap_at(recording->only_pids, event->pid);
}

static int read_event(struct recording *recording, struct event *ret_event)
{
        struct record record;

        int r = recording->unread_preamble.size > 0
                        ? preamble_take(&recording->unread_preamble, &record)
                        : records_next(&recording->records, &record);
        if (r <= 0)
                return r ?: header_check(&recording->header);

        memset(ret_event, 0, sizeof(*ret_event));
        ret_event->number = recording->n_read++;
        ret_event->raw = record.raw;
        ret_event->payload = record.payload;

        if (record.header.type < RECORD_FIRST_OF_TOOL)
                r = event_decode(&recording->header, &record, &recording->scratch, ret_event);
        if (r >= 0 && recording->n_read > recording->n_learned)
                r = header_learn(&recording->header, &record);
        if (r < 0)
                return r;

        if (recording->n_read > recording->n_learned && is_wanted(recording, ret_event))
                tally(&recording->header, ret_event);
        recording->n_learned = max_u64(recording->n_learned, recording->n_read);
        if (recording->progress && recording->n_read % EVENTS_PER_PROGRESS == 0)
                recording->progress((recording->n_rewinds - 1 + recording_progress(recording)) /
                                    recording->n_passes);
        return 1;
}

int recording_next(struct recording *recording, struct event *ret_event)
{
        int r;

        while ((r = read_event(recording, ret_event)) > 0 && !is_wanted(recording, ret_event))
                continue;
        return r;
}

void recording_rewind(struct recording *recording)
{
        records_seek(&recording->records, recording->header.file.data.offset);
        recording->unread_preamble = buffer_bytes(&recording->preamble);
        recording->n_read = 0;
        recording->n_rewinds++;
}

double recording_progress(const struct recording *recording)
{
        struct file_section data = recording->header.file.data;

        return data.size ? (double)(recording->records.position - data.offset) / (double)data.size
                         : 1;
}
