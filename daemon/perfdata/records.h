/* SPDX-License-Identifier: MIT */
/* Cuts a recording's data into records, and unpacks the compressed ones. */
#pragma once

#include <zstd.h>

#include "base/bytes.h"
#include "perfdata/input.h"

/* What it points to lasts until the next is read. */
struct record {
        struct perf_event_header header;
        struct bytes raw, body;
        uint64_t offset; /* in the file; or that of the compressed record in which it ended */
        struct file_section payload; /* trace data, which follows it uncounted */
};

struct read_window {
        uint8_t *data;
        size_t start, end; /* what has yet to be taken */
};

struct records {
        const struct input *input;
        bool is_pipe;
        bool unfinished; /* so the compressed data may end anywhere */
        uint64_t end;    /* of the data */

        struct read_window file;
        uint64_t position; /* in the file, of the window's start */
        uint64_t offset;   /* of the last record that was taken from the file */

        ZSTD_DCtx *unpacker;
        ZSTD_inBuffer packed; /* lies in the file's window */
        bool unpacking;       /* `packed` may yield more */
        bool overflowed;      /* the last compressed record was as large as they get */
        struct read_window unpacked;
};

void records_init(struct records *records, const struct input *input, struct file_section data,
                  bool is_pipe);
void records_deinit(struct records *records);

void records_seek(struct records *records, uint64_t position);

/* Returns 1, or 0 at the end. */
int records_next(struct records *records, struct record *ret_record);
