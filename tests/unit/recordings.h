/* SPDX-License-Identifier: MIT */
/* Makes recordings that only special hardware or a newer perf would. */
#pragma once

#include <sys/mman.h>
#include <zstd.h>

#include "base/io.h"
#include "base/text.h"
#include "perfdata/format.h"
#include "perfdata/rewriter.h"
#include "unit.h"

#define BUFFER CLEANUP(buffer_deinit) struct buffer
#define RECORDING CLEANUP(recording_freep) struct recording *
#define WORDS(...)                                                                                 \
        ((struct bytes){ (const uint8_t *)(const uint64_t[]){ __VA_ARGS__ },                       \
                         sizeof((const uint64_t[]){ __VA_ARGS__ }) })
#define PAIR(low, high) ((uint64_t)(high) << 32 | (low))

#define USER PERF_RECORD_MISC_USER
#define BASIC (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define TASK PAIR(7, 8)
#define FIRST_ID 100
#define UNKNOWN_FEATURE 200

struct feature {
        unsigned number;
        struct bytes content;
};

/* The events get the ids from FIRST_ID on. Without any there is one, of BASIC samples. */
struct plan {
        bool pipe;
        struct perf_event_attr attrs[2];
        struct bytes data;
        struct feature features[4];
};

/* Where the data of a file with one event begins. */
#define DATA_OFFSET (sizeof(struct file_header) + 8 + sizeof(struct perf_event_attr) + 16)

static struct error error;

static inline struct bytes view(const struct buffer *buffer)
{
        return (struct bytes){ buffer->data, buffer->size };
}

static inline void add(struct buffer *buffer, struct bytes bytes)
{
        buffer_append(buffer, bytes.data, bytes.size);
}

static inline void add_header(struct buffer *buffer, uint32_t type, uint16_t misc, size_t body_size)
{
        struct perf_event_header header = { type, misc, sizeof(header) + body_size };

        buffer_append(buffer, &header, sizeof(header));
}

static inline void add_record(struct buffer *buffer, uint32_t type, uint16_t misc,
                              struct bytes body)
{
        add_header(buffer, type, misc, body.size);
        add(buffer, body);
}

static inline void add_trace(struct buffer *buffer, size_t size)
{
        add_record(buffer, RECORD_AUXTRACE, 0, WORDS(size, 0, 0, 0, 0));
        for (size_t i = 0; i < size; i++)
                buffer_append(buffer, &(uint8_t){ random_below(256) }, 1);
}

static inline void add_compressed(struct buffer *data, uint32_t type, struct bytes plain,
                                  size_t piece)
{
        size_t room = ZSTD_compressBound(plain.size);
        CLEANUP(freep) uint8_t *packed = malloc(room);
        struct bytes rest = { packed, ZSTD_compress(packed, room, plain.data, plain.size, 1) };

        for (struct bytes part; rest.size && bytes_take(&rest, min_u64(piece, rest.size), &part);) {
                if (type == RECORD_COMPRESSED) {
                        add_record(data, type, 0, part);
                        continue;
                }
                add_header(data, type, 0, 8 + align_up(part.size, 8));
                add(data, WORDS(part.size));
                add(data, part);
                buffer_pad(data, 8);
        }
}

static inline struct buffer build(struct plan plan)
{
        size_t n_attrs = plan.attrs[1].sample_type ? 2 : 1, n_features = 0;
        struct file_header header = { FORMAT_MAGIC, sizeof(header),
                                      .attr_size = sizeof(plan.attrs[0]) + 16 };
        struct buffer file = {};

        plan.attrs[0].sample_type = plan.attrs[0].sample_type ?: BASIC;
        for (size_t i = 0; i < n_attrs; i++) {
                plan.attrs[i].size = sizeof(plan.attrs[i]);
                plan.attrs[i].sample_id_all = true;
        }
        while (plan.features[n_features].number)
                n_features++;

        if (plan.pipe) {
                add(&file, WORDS(FORMAT_MAGIC, FORMAT_PIPE_HEADER_SIZE));
                for (size_t i = 0; i < n_attrs; i++) {
                        add_header(&file, RECORD_ATTR, 0, sizeof(plan.attrs[i]) + 8);
                        buffer_append(&file, &plan.attrs[i], sizeof(plan.attrs[i]));
                        add(&file, WORDS(FIRST_ID + i));
                }
                for (size_t i = 0; i < n_features; i++) {
                        add_header(&file, RECORD_FEATURE, 0, 8 + plan.features[i].content.size);
                        add(&file, WORDS(plan.features[i].number));
                        add(&file, plan.features[i].content);
                }
                add(&file, plan.data);
                return file;
        }

        buffer_extend(&file, sizeof(header));
        for (size_t i = 0; i < n_attrs; i++)
                add(&file, WORDS(FIRST_ID + i));
        header.attrs = (struct file_section){ file.size, n_attrs * header.attr_size };
        for (size_t i = 0; i < n_attrs; i++) {
                buffer_append(&file, &plan.attrs[i], sizeof(plan.attrs[i]));
                add(&file, WORDS(sizeof(header) + 8 * i, 8));
        }
        header.data = (struct file_section){ file.size, plan.data.size };
        add(&file, plan.data);

        for (size_t i = 0, offset = file.size + 16 * n_features; i < n_features; i++) {
                struct feature feature = plan.features[i];

                header.features[feature.number / 64] |= UINT64_C(1) << feature.number % 64;
                add(&file, WORDS(offset, feature.content.size));
                offset += feature.content.size;
        }
        for (size_t i = 0; i < n_features; i++)
                add(&file, plan.features[i].content);
        buffer_set(&file, 0, &header, sizeof(header));
        return file;
}

static inline int open_bytes(struct bytes file, struct recording **ret_recording)
{
        CLEANUP(closep) int fd = memfd_create("recording", MFD_CLOEXEC);
        CLEANUP(freep) char *path = text_format("/proc/self/fd/%d", fd);

        assert_int_equal(io_write_at(fd, file.data, file.size, 0), 0);
        return recording_open(path, P_tmpdir, &error, ret_recording);
}

/* Reads the file through, and then writes it again with `mapping`, if any, at its start. */
static inline int rewrite(struct bytes file, const struct added_mapping *mapping,
                          struct buffer *output)
{
        CLEANUP(closep) int fd = memfd_create("output", MFD_CLOEXEC);
        RECORDING recording = NULL;
        CLEANUP(rewriter_freep) struct rewriter *rewriter = NULL;
        struct event event;

        int r = open_bytes(file, &recording);
        while (r >= 0 && (r = recording_next(recording, &event)) > 0)
                continue;
        if (r < 0)
                return r;

        recording_rewind(recording);
        assert_int_equal(rewriter_new(recording, fd, false, &rewriter), 0);
        if (mapping)
                assert_int_equal(rewriter_add_mapping(rewriter, mapping), 0);
        while (recording_next(recording, &event) > 0)
                assert_int_equal(rewriter_copy(rewriter, &event), 0);
        assert_int_equal(rewriter_finish(rewriter), 0);

        size_t size = lseek(fd, 0, SEEK_END);
        output->size = 0;
        return io_read_at(fd, buffer_extend(output, size), size, 0);
}

static inline void assert_bytes(struct bytes actual, struct bytes expected)
{
        assert_int_equal(actual.size, expected.size);
        assert_memory_equal(actual.data, expected.data, expected.size);
}

static inline void assert_refused(struct bytes file, const char *text)
{
        BUFFER output = {};

        assert_true(rewrite(file, NULL, &output) < 0);
        if (!strstr(error.message, text))
                fail_msg("\"%s\" lacks \"%s\"", error.message, text);
}
