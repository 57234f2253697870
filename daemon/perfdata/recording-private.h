/* SPDX-License-Identifier: MIT */
/* What the parts of the reader share with each other, and with the rewriter. */
#pragma once

#include <zstd.h>

#include "base/buffer.h"
#include "perfdata/format.h"
#include "perfdata/recording.h"

/* Room for several records of the largest size, and small enough to stay in the cache. */
#define WINDOW_SIZE (256 * KIB)

struct window {
        uint8_t *data;
        size_t start, end; /* what has yet to be taken */
};

struct record {
        struct perf_event_header header;
        struct bytes raw, body;
};

struct stream {
        struct window file;
        uint64_t position; /* in the file, of the window's start */

        ZSTD_DCtx *unpacker;
        ZSTD_inBuffer packed; /* lies in the file's window */
        bool unpacking;       /* `packed` may yield more */
        bool overflowed;      /* the last compressed record was as large as they get */
        struct window unpacked;

        /* Of the last record, or of the compressed one in which it ended. */
        uint64_t offset;
        struct file_section payload;
};

struct attribute {
        struct perf_event_attr attr;
        bool has_branch_counters; /* it does if any event of its group asked for them */
};

struct event_id {
        uint64_t id;
        size_t attribute;
};

struct recording {
        int fd;
        char *name;
        uint64_t size;
        struct fault *fault;
        struct recording_facts facts;

        bool is_pipe;
        struct file_header header; /* in pipe mode, `data` is the rest of the file */
        struct file_section features[FEATURE_COUNT];

        struct attribute *attributes;
        size_t n_attributes;
        struct event_id *ids;
        size_t n_ids;
        bool ids_sorted;

        uint64_t *traces; /* the offsets of the AUXTRACE records, ascending */
        size_t n_traces;

        struct stream stream;
        uint64_t n_read;    /* records, in this pass */
        uint64_t n_learned; /* in the longest pass */
        struct buffer deferred_chain;
};

/* recording.c. Each of these sets the fault. */

int recording_damaged(struct recording *recording, uint64_t offset, const char *format, ...)
        PRINTF(3, 4);
int recording_out_of_memory(struct recording *recording);
int recording_check_section(struct recording *recording, struct file_section section,
                            const char *what);
int recording_read(struct recording *recording, void *data, size_t size, uint64_t offset);

/* Replaces what the buffer held. */
int recording_load(struct recording *recording, struct file_section section, const char *what,
                   struct buffer *buffer);

/* recording-header.c */

int recording_read_header(struct recording *recording);

/* Takes in what one of perf's own records says about the recording. */
int recording_learn(struct recording *recording, const struct record *record);

/* Returns NULL if no event has this id. */
const struct attribute *recording_find_attribute(struct recording *recording, uint64_t id);

/* recording-tables.c */

/* Returns false at the end of the table, or at a malformed entry. */
bool build_ids_take(struct bytes *table, struct bytes *ret_entry, const char **ret_path);

/* The index lies in `content`. */
int recording_load_trace_index(struct recording *recording, struct buffer *content,
                               struct trace_index **ret_index);

/* For when all records have been read. */
int recording_check_trace_index(struct recording *recording);

/* Returns an element of `traces`, or NULL. */
const uint64_t *recording_find_trace(const struct recording *recording, uint64_t offset);

/* recording-stream.c */

int stream_init(struct stream *stream);
void stream_deinit(struct stream *stream);
void stream_seek(struct stream *stream, uint64_t position);

/* Returns 1, or 0 at the end. */
int recording_next_record(struct recording *recording, struct record *ret_record);

/* recording-event.c */

/* Fills in a zeroed event from one of the kernel's records. */
int recording_decode(struct recording *recording, const struct record *record, struct event *event);

/* Appends what ends a record of this event. Its id is 0, which stands for the first event. */
void trailer_append(struct buffer *buffer, const struct perf_event_attr *attr, uint32_t pid,
                    uint64_t time);
