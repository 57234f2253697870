/* SPDX-License-Identifier: MIT */
/*
 * pprof's protocol buffer, gzipped. Messages that follow each other are read as one, so each
 * element is written as a profile of its own, and the whole is never in memory.
 */
#include <inttypes.h>
#include <pprof.pb-c.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/report/report.h"

#define JIT_MODULE "[JIT]"

struct writer {
        const struct profile *profile;
        gzFile file;
        struct buffer packed, scratch;
        struct intern strings, mappings, functions; /* those that are written */
        bool *has_location;
};

static void writer_deinit(struct writer *writer)
{
        buffer_deinit(&writer->packed);
        buffer_deinit(&writer->scratch);
        intern_deinit(&writer->strings);
        intern_deinit(&writer->mappings);
        intern_deinit(&writer->functions);
        free(writer->has_location);
}

static void put(struct writer *writer, Pprof__Profile part)
{
        part.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
        writer->packed.size = 0;
        pprof__profile__pack(
                &part,
                allocated(buffer_extend(&writer->packed, pprof__profile__get_packed_size(&part))));
        gzfwrite(writer->packed.data, 1, writer->packed.size, writer->file);
}

static int64_t add_string(struct writer *writer, const char *text)
{
        size_t count = writer->strings.count;
        uint32_t number = intern_string(&writer->strings, text);

        if (number == count)
                put(writer,
                    (Pprof__Profile){ .n_string_table = 1, .string_table = (char **)&text });
        return number;
}

/* It says that all is named, so that pprof looks for no binary. */
static uint64_t add_mapping(struct writer *writer, uint32_t module)
{
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;
        size_t count = writer->mappings.count;

        mapping.id = INTERN(&writer->mappings, module) + 1;
        if (mapping.id <= count)
                return mapping.id;
        mapping.filename =
                add_string(writer, module ? profile_string(writer->profile, module) : JIT_MODULE);
        mapping.has_functions = mapping.has_filenames = true;
        mapping.has_line_numbers = mapping.has_inline_frames = true;
        put(writer, (Pprof__Profile){ .n_mapping = 1, .mapping = &(Pprof__Mapping *){ &mapping } });
        return mapping.id;
}

/* It has no system name, or pprof would take brackets for C++ and cut out what is in them. */
static uint64_t add_function(struct writer *writer, const struct profile_frame *frame)
{
        const struct profile *profile = writer->profile;
        const uint32_t key[] = { profile_function(profile, frame->function)->name, frame->file };
        Pprof__Function function = PPROF__FUNCTION__INIT;
        size_t count = writer->functions.count;

        function.id = INTERN(&writer->functions, key) + 1;
        if (function.id <= count)
                return function.id;
        function.name = add_string(writer, profile_string(profile, key[0]));
        function.filename = add_string(writer, profile_string(profile, key[1]));
        put(writer,
            (Pprof__Profile){ .n_function = 1, .function = &(Pprof__Function *){ &function } });
        return function.id;
}

static void put_location(struct writer *writer, uint32_t number)
{
        const struct profile *profile = writer->profile;
        struct numbers frames = profile_frames_at(profile, number);
        CLEANUP(freep) Pprof__Line *lines = xcalloc(frames.count, sizeof(*lines));
        CLEANUP(freep) Pprof__Line **pointers = xcalloc(frames.count, sizeof(Pprof__Line *));
        Pprof__Location location = PPROF__LOCATION__INIT;

        for (size_t i = 0; i < frames.count; i++) {
                const struct profile_frame *frame = profile_frame(profile, frames.at[i]);

                pprof__line__init(pointers[i] = &lines[i]);
                lines[i].function_id = add_function(writer, frame);
                lines[i].line = frame->line;
                location.mapping_id =
                        add_mapping(writer, profile_function(profile, frame->function)->module);
        }
        location.id = number + UINT64_C(1);
        location.address = profile_location(profile, number)->address;
        location.n_line = frames.count;
        location.line = pointers;
        put(writer,
            (Pprof__Profile){ .n_location = 1, .location = &(Pprof__Location *){ &location } });
}

static Pprof__Label make_label(struct writer *writer, const char *key, const char *value)
{
        Pprof__Label label = PPROF__LABEL__INIT;

        label.key = add_string(writer, key);
        label.str = add_string(writer, value);
        return label;
}

/* `values` are how many samples are like this one, and their periods. */
static void put_sample(struct writer *writer, const struct profile_sample *like, int64_t values[2])
{
        const struct profile *profile = writer->profile;
        const struct profile_thread *thread = &profile->threads[like->thread];
        struct numbers stack = profile_stack(profile, like->stack);
        Pprof__Label labels[] = {
                make_label(writer, "pid", TEXT_PRINT(16, "%" PRIu32, thread->pid)),
                make_label(writer, "tid", TEXT_PRINT(16, "%" PRIu32, thread->tid)),
                make_label(writer, "tier",
                           profile_tier(profile, profile_leaf(profile, like->stack))),
                make_label(writer, "thread",
                           thread->name ? profile_string(profile, thread->name) : "unknown"),
        };
        Pprof__Sample sample = PPROF__SAMPLE__INIT;

        writer->scratch.size = 0;
        sample.location_id =
                allocated(buffer_extend(&writer->scratch, stack.count * sizeof(uint64_t)));
        sample.n_location_id = stack.count;
        for (size_t i = 0; i < stack.count; i++) {
                if (!writer->has_location[stack.at[i]])
                        put_location(writer, stack.at[i]);
                writer->has_location[stack.at[i]] = true;
                sample.location_id[i] = stack.at[i] + UINT64_C(1);
        }
        sample.n_value = 2;
        sample.value = values;
        sample.n_label = N_ELEMENTS(labels);
        sample.label = (Pprof__Label *[]){ &labels[0], &labels[1], &labels[2], &labels[3] };
        put(writer, (Pprof__Profile){ .n_sample = 1, .sample = &(Pprof__Sample *){ &sample } });
}

static int compare_samples(const void *left, const void *right)
{
        const struct profile_sample *a = left, *b = right;

        return compare_u64(a->stack, b->stack) ?: compare_u64(a->thread, b->thread);
}

static void put_samples(struct writer *writer)
{
        size_t count = writer->profile->n_samples;
        CLEANUP(freep) struct profile_sample *sorted = xcalloc(count, sizeof(*sorted));

        memcpy(sorted, writer->profile->samples, count * sizeof(*sorted));
        qsort(sorted, count, sizeof(*sorted), compare_samples);
        for (size_t first = 0, end; first < count; first = end) {
                uint64_t period = 0;

                for (end = first; end < count && compare_samples(&sorted[first], &sorted[end]) == 0;
                     end++)
                        period += sorted[end].period;
                put_sample(writer, &sorted[first],
                           (int64_t[]){ (int64_t)(end - first), (int64_t)period });
        }
}

static void put_header(struct writer *writer)
{
        const struct profile *profile = writer->profile;
        Pprof__ValueType samples = PPROF__VALUE_TYPE__INIT, event = PPROF__VALUE_TYPE__INIT;

        add_string(writer, "");
        samples.type = add_string(writer, "samples");
        samples.unit = add_string(writer, "count");
        event.type = add_string(
                writer, profile->counts_time ? "cpu" : profile_string(profile, profile->event));
        event.unit = add_string(writer, profile->counts_time ? "nanoseconds" : "count");
        put(writer,
            (Pprof__Profile){ .n_sample_type = 2,
                              .sample_type = (Pprof__ValueType *[]){ &samples, &event },
                              .time_nanos = (int64_t)profile->date,
                              .duration_nanos = (int64_t)(profile->last - profile->first),
                              .period_type = &event,
                              .period = (int64_t)(profile->total_period / profile->n_samples) });
}

int pprof_write(const struct report *report)
{
        CLEANUP(writer_deinit) struct writer writer = { .profile = report->profile };

        writer.file = gzdopen(dup(fileno(report->out)), "w3");
        if (!writer.file)
                return log_errno(negative_errno(), "cannot write the report: %m");
        writer.has_location = xcalloc(report->profile->locations.count, sizeof(bool));
        put_header(&writer);
        put_samples(&writer);

        int error;
        gzerror(writer.file, &error);
        if (gzclose(writer.file) != Z_OK || error != Z_OK)
                return log_errno(negative_errno(), "cannot write the report: %m");
        return 0;
}
