/* SPDX-License-Identifier: MIT */
/*
 * The compressed records together hold one zstd stream of further records, which is divided among
 * them at arbitrary bytes, with plain records in between.
 */
#include "perfdata/records.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"

/* Room for several records of the largest size, and small enough to stay in the cache. */
#define WINDOW_SIZE (256 * KIB)

/* The room that different versions of perf leave unused in a compressed record. */
#define COMPRESSED_SLACK 32

static struct bytes window_bytes(const struct read_window *window)
{
        return (struct bytes){ window->data + window->start, window->end - window->start };
}

static void window_compact(struct read_window *window)
{
        memmove(window->data, window->data + window->start, window->end - window->start);
        window->end -= window->start;
        window->start = 0;
}

void records_init(struct records *records, const struct input *input, struct file_section data,
                  bool is_pipe)
{
        *records = (struct records){
                .input = input,
                .is_pipe = is_pipe,
                .end = data.offset + data.size,
                .file.data = allocated(malloc(WINDOW_SIZE)),
                .position = data.offset,
                .unpacker = allocated(ZSTD_createDCtx()),
                .unpacked.data = allocated(malloc(WINDOW_SIZE)),
        };
}

void records_deinit(struct records *records)
{
        free(records->file.data);
        free(records->unpacked.data);
        ZSTD_freeDCtx(records->unpacker);
}

void records_seek(struct records *records, uint64_t position)
{
        ZSTD_DCtx_reset(records->unpacker, ZSTD_reset_session_only);
        records->file.start = records->file.end = 0;
        records->unpacked.start = records->unpacked.end = 0;
        records->unpacking = records->overflowed = false;
        records->position = position;
}

static uint64_t data_left(const struct records *records)
{
        return records->end - records->position;
}

/* Returns 1, or 0 if the window holds no whole record. */
static int take_record(struct records *records, struct read_window *window,
                       struct record *ret_record)
{
        struct bytes bytes = window_bytes(window);
        struct perf_event_header header;

        if (bytes.size < sizeof(header))
                return 0;
        memcpy(&header, bytes.data, sizeof(header));
        if (header.size < sizeof(header))
                return input_damaged(records->input, records->offset,
                                     "a record claims %u bytes, less than its own header",
                                     header.size);
        if (header.size > bytes.size)
                return 0;

        window->start += header.size;
        *ret_record = (struct record){
                .header = header,
                .raw = { bytes.data, header.size },
                .body = { bytes.data + sizeof(header), header.size - sizeof(header) },
                .offset = records->offset,
        };
        return 1;
}

static int overrun(struct records *records, const char *what)
{
        uint64_t offset = records->offset;

        if (!records->is_pipe)
                return input_damaged(records->input, offset, "%s runs past the end of the data",
                                     what);
        return error_set(records->input->error, -EBADMSG,
                         "%s is cut short at offset %" PRIu64 ", within %s at offset %" PRIu64,
                         records->input->name, records->input->size, what, offset);
}

static int refill(struct records *records)
{
        struct read_window *window = &records->file;

        window_compact(window);
        size_t size = min_u64(WINDOW_SIZE, data_left(records)) - window->end;
        if (size == 0)
                return overrun(records, "a record");

        uint64_t offset = records->position + window->end;
        int r = input_read(records->input, window->data + window->end, size, offset);
        if (r < 0)
                return r;
        window->end += size;
        return 0;
}

static int next_in_file(struct records *records, struct record *ret_record)
{
        records->offset = records->position;
        for (;;) {
                int r = take_record(records, &records->file, ret_record);
                if (r > 0)
                        records->position += ret_record->raw.size;
                if (r != 0)
                        return r;

                r = refill(records);
                if (r < 0)
                        return r;
        }
}

/* How many bytes of the record's body give the size of data that follows it, uncounted. */
static size_t payload_size_width(uint32_t type)
{
        return type == RECORD_AUXTRACE       ? sizeof(uint64_t)
               : type == RECORD_TRACING_DATA ? sizeof(uint32_t)
                                             : 0;
}

static int skip_payload(struct records *records, struct record *record)
{
        struct bytes body = record->body;
        uint64_t size = 0;

        if (!bytes_read(&body, &size, payload_size_width(record->header.type)))
                return input_damaged(records->input, records->offset,
                                     "a record of trace data has no size");
        if (size > data_left(records))
                return overrun(records, "the trace data of a record");

        record->payload = (struct file_section){ records->position, size };
        records->position += size;
        records->file.start += min_u64(size, window_bytes(&records->file).size);
        return 0;
}

static bool is_compressed(uint32_t type)
{
        return type == RECORD_COMPRESSED || type == RECORD_COMPRESSED2;
}

static int begin_unpacking(struct records *records, const struct record *record)
{
        struct bytes body = record->body, packed = body;
        uint64_t size;

        /* The newer type is padded, so it tells its true size. */
        if (record->header.type == RECORD_COMPRESSED2 &&
            !(bytes_read(&body, &size, sizeof(size)) && bytes_take(&body, size, &packed)))
                return input_damaged(records->input, records->offset,
                                     "a compressed record is too short for its content");

        records->packed = (ZSTD_inBuffer){ .src = packed.data, .size = packed.size };
        records->unpacking = true;
        records->overflowed = record->raw.size > FORMAT_MAX_RECORD_SIZE - COMPRESSED_SLACK;
        return 0;
}

static int unpack(struct records *records)
{
        struct read_window *window = &records->unpacked;

        window_compact(window);
        ZSTD_outBuffer output = { .dst = window->data, .size = WINDOW_SIZE, .pos = window->end };
        size_t result = ZSTD_decompressStream(records->unpacker, &output, &records->packed);
        if (ZSTD_isError(result))
                return input_damaged(records->input, records->offset,
                                     "a compressed record cannot be unpacked: %s",
                                     ZSTD_getErrorName(result));

        window->end = output.pos;
        records->unpacking =
                records->packed.pos < records->packed.size || output.pos == output.size;
        return 0;
}

/* Returns 0 if the compressed records so far hold no further whole one. */
static int next_unpacked(struct records *records, struct record *ret_record)
{
        int r;

        while ((r = take_record(records, &records->unpacked, ret_record)) == 0) {
                if (!records->unpacking)
                        return 0;
                r = unpack(records);
                if (r < 0)
                        return r;
        }
        if (r < 0)
                return r;

        uint32_t type = ret_record->header.type;
        if (is_compressed(type) || payload_size_width(type) > 0)
                return input_damaged(records->input, records->offset,
                                     "a compressed record holds one of type %" PRIu32, type);
        return 1;
}

static int check_end(struct records *records)
{
        /* What does not fit its last compressed record, perf record never writes. */
        if (window_bytes(&records->unpacked).size == 0 || records->overflowed ||
            records->unfinished)
                return 0;
        return input_damaged(records->input, records->position,
                             "the compressed data ends within a record");
}

int records_next(struct records *records, struct record *ret_record)
{
        for (;;) {
                int r = next_unpacked(records, ret_record);
                if (r != 0)
                        return r;
                if (data_left(records) == 0)
                        return check_end(records);

                r = next_in_file(records, ret_record);
                if (r < 0)
                        return r;
                if (!is_compressed(ret_record->header.type))
                        break;

                r = begin_unpacking(records, ret_record);
                if (r < 0)
                        return r;
        }

        if (payload_size_width(ret_record->header.type) == 0)
                return 1;
        int r = skip_payload(records, ret_record);
        return r < 0 ? r : 1;
}
