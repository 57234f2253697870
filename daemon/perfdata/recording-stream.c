/* SPDX-License-Identifier: MIT */
/*
 * Cuts the data into records. The compressed ones together hold one zstd stream of further records,
 * which is divided among them at arbitrary bytes, with plain records in between.
 */
#include <inttypes.h>

#include "perfdata/recording-private.h"

/* The room that different versions of perf leave unused in a compressed record. */
#define COMPRESSED_SLACK 32

static struct bytes window_bytes(const struct window *window)
{
        return (struct bytes){ window->data + window->start, window->end - window->start };
}

static void window_compact(struct window *window)
{
        memmove(window->data, window->data + window->start, window->end - window->start);
        window->end -= window->start;
        window->start = 0;
}

int stream_init(struct stream *stream)
{
        *stream = (struct stream){
                .file.data = malloc(WINDOW_SIZE),
                .unpacked.data = malloc(WINDOW_SIZE),
                .unpacker = ZSTD_createDCtx(),
        };
        return stream->file.data && stream->unpacked.data && stream->unpacker ? 0 : -ENOMEM;
}

void stream_deinit(struct stream *stream)
{
        free(stream->file.data);
        free(stream->unpacked.data);
        ZSTD_freeDCtx(stream->unpacker);
}

void stream_seek(struct stream *stream, uint64_t position)
{
        ZSTD_DCtx_reset(stream->unpacker, ZSTD_reset_session_only);
        *stream = (struct stream){
                .file.data = stream->file.data,
                .unpacked.data = stream->unpacked.data,
                .unpacker = stream->unpacker,
                .position = position,
        };
}

static uint64_t data_left(const struct recording *recording)
{
        struct file_section data = recording->header.data;

        return data.offset + data.size - recording->stream.position;
}

/* Returns 1, or 0 if the window holds no whole record. */
static int take_record(struct recording *recording, struct window *window,
                       struct record *ret_record)
{
        struct bytes bytes = window_bytes(window);
        struct perf_event_header header;

        if (bytes.size < sizeof(header))
                return 0;
        memcpy(&header, bytes.data, sizeof(header));
        if (header.size < sizeof(header))
                return recording_damaged(recording, recording->stream.offset,
                                         "a record claims %u bytes, less than its own header",
                                         header.size);
        if (header.size > bytes.size)
                return 0;

        window->start += header.size;
        *ret_record = (struct record){
                .header = header,
                .raw = { bytes.data, header.size },
                .body = { bytes.data + sizeof(header), header.size - sizeof(header) },
        };
        return 1;
}

static int overrun(struct recording *recording, const char *what)
{
        uint64_t offset = recording->stream.offset;

        if (!recording->is_pipe)
                return recording_damaged(recording, offset, "%s runs past the end of the data",
                                         what);
        return fault_set(recording->fault, -EBADMSG,
                         "%s is cut short at offset %" PRIu64 ", within %s at offset %" PRIu64,
                         recording->name, recording->size, what, offset);
}

static int refill(struct recording *recording)
{
        struct stream *stream = &recording->stream;
        struct window *window = &stream->file;

        window_compact(window);
        size_t size = min_u64(WINDOW_SIZE, data_left(recording)) - window->end;
        if (size == 0)
                return overrun(recording, "a record");

        uint64_t offset = stream->position + window->end;
        int r = recording_read(recording, window->data + window->end, size, offset);
        if (r < 0)
                return r;
        window->end += size;
        return 0;
}

static int next_in_file(struct recording *recording, struct record *ret_record)
{
        struct stream *stream = &recording->stream;

        stream->offset = stream->position;
        for (;;) {
                int r = take_record(recording, &stream->file, ret_record);
                if (r > 0)
                        stream->position += ret_record->raw.size;
                if (r != 0)
                        return r;

                r = refill(recording);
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

static int skip_payload(struct recording *recording, const struct record *record)
{
        struct stream *stream = &recording->stream;
        struct bytes body = record->body;
        uint64_t size = 0;

        if (!bytes_read(&body, &size, payload_size_width(record->header.type)))
                return recording_damaged(recording, stream->offset,
                                         "a record of trace data has no size");
        if (size > data_left(recording))
                return overrun(recording, "the trace data of a record");

        stream->payload = (struct file_section){ stream->position, size };
        stream->position += size;
        stream->file.start += min_u64(size, window_bytes(&stream->file).size);
        return 0;
}

static bool is_compressed(uint32_t type)
{
        return type == RECORD_COMPRESSED || type == RECORD_COMPRESSED2;
}

static int begin_unpacking(struct recording *recording, const struct record *record)
{
        struct stream *stream = &recording->stream;
        struct bytes body = record->body, packed = body;
        uint64_t size;

        /* The newer type is padded, so it tells its true size. */
        if (record->header.type == RECORD_COMPRESSED2 &&
            !(bytes_read(&body, &size, sizeof(size)) && bytes_take(&body, size, &packed)))
                return recording_damaged(recording, stream->offset,
                                         "a compressed record is too short for its content");

        stream->packed = (ZSTD_inBuffer){ .src = packed.data, .size = packed.size };
        stream->unpacking = true;
        stream->overflowed = record->raw.size > FORMAT_MAX_RECORD_SIZE - COMPRESSED_SLACK;
        return 0;
}

static int unpack(struct recording *recording)
{
        struct stream *stream = &recording->stream;
        struct window *window = &stream->unpacked;

        window_compact(window);
        ZSTD_outBuffer output = { .dst = window->data, .size = WINDOW_SIZE, .pos = window->end };
        size_t result = ZSTD_decompressStream(stream->unpacker, &output, &stream->packed);
        if (ZSTD_isError(result))
                return recording_damaged(recording, stream->offset,
                                         "a compressed record cannot be unpacked: %s",
                                         ZSTD_getErrorName(result));

        window->end = output.pos;
        stream->unpacking = stream->packed.pos < stream->packed.size || output.pos == output.size;
        return 0;
}

/* Returns 0 if the compressed records so far hold no further whole one. */
static int next_unpacked(struct recording *recording, struct record *ret_record)
{
        struct stream *stream = &recording->stream;
        int r;

        while ((r = take_record(recording, &stream->unpacked, ret_record)) == 0) {
                if (!stream->unpacking)
                        return 0;
                r = unpack(recording);
                if (r < 0)
                        return r;
        }
        if (r < 0)
                return r;

        uint32_t type = ret_record->header.type;
        if (is_compressed(type) || payload_size_width(type) > 0)
                return recording_damaged(recording, stream->offset,
                                         "a compressed record holds one of type %" PRIu32, type);
        return 1;
}

static int check_end(struct recording *recording)
{
        const struct stream *stream = &recording->stream;

        /* What does not fit its last compressed record, perf record never writes. */
        if (window_bytes(&stream->unpacked).size == 0 || stream->overflowed)
                return 0;
        return recording_damaged(recording, stream->position,
                                 "the compressed data ends within a record");
}

int recording_next_record(struct recording *recording, struct record *ret_record)
{
        recording->stream.payload.size = 0;
        for (;;) {
                int r = next_unpacked(recording, ret_record);
                if (r != 0)
                        return r;
                if (data_left(recording) == 0)
                        return check_end(recording);

                r = next_in_file(recording, ret_record);
                if (r < 0)
                        return r;
                if (!is_compressed(ret_record->header.type))
                        break;

                r = begin_unpacking(recording, ret_record);
                if (r < 0)
                        return r;
        }

        if (payload_size_width(ret_record->header.type) == 0)
                return 1;
        int r = skip_payload(recording, ret_record);
        return r < 0 ? r : 1;
}
