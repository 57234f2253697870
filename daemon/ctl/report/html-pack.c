/* SPDX-License-Identifier: MIT */
#include "ctl/report/html-pack.h"

#include <nettle/base64.h>

#include "base/alloc.h"
#include "disasm/name.h"

#define TEXT_MAX 2000

void pack_bytes(struct buffer *part, struct bytes bytes)
{
        append_uleb(part, bytes.size);
        buffer_append(part, bytes.data, bytes.size);
}

void pack_unsafe(struct buffer *part, struct bytes text)
{
        CLEANUP(buffer_deinit) struct buffer safe = { 0 };

        name_append(&safe, text, TEXT_MAX, false);
        exit_unless_allocated(!safe.failed);
        pack_bytes(part, buffer_bytes(&safe));
}

void pack_text(struct buffer *part, const char *text)
{
        struct bytes bytes = bytes_of_string(text);

        (bytes.size > TEXT_MAX ? pack_unsafe : pack_bytes)(part, bytes);
}

void section_deinit(struct section *section)
{
        deflateEnd(&section->stream);
        buffer_deinit(&section->part);
        buffer_deinit(&section->packed);
        section->stream = (z_stream){ 0 };
}

static void compress_part(struct section *section, int flush)
{
        z_stream *stream = &section->stream;
        uint8_t chunk[16 * KIB];

        exit_unless_allocated(stream->state || deflateInit(stream, Z_DEFAULT_COMPRESSION) == Z_OK);
        stream->next_in = section->part.data;
        stream->avail_in = (uInt)section->part.size;
        do {
                stream->next_out = chunk;
                stream->avail_out = sizeof(chunk);
                deflate(stream, flush);
                buffer_append(&section->packed, chunk, sizeof(chunk) - stream->avail_out);
        } while (stream->avail_out == 0);
        exit_unless_allocated(!section->part.failed && !section->packed.failed);
        section->part.size = 0;
}

void section_flush(struct section *section)
{
        compress_part(section, Z_SYNC_FLUSH);
}

void print_base64(struct bytes bytes, FILE *out)
{
        CLEANUP(freep) char *text = xcalloc(BASE64_ENCODE_RAW_LENGTH(bytes.size) + 1, 1);

        base64_encode_raw(text, bytes.size, bytes.data);
        fputs(text, out);
}

void section_print(struct section *section, const char *id, FILE *out)
{
        compress_part(section, Z_FINISH);
        fprintf(out, "<script id=\"%s\" type=\"application/octet-stream\">", id);
        print_base64(buffer_bytes(&section->packed), out);
        fputs("</script>\n", out);
}
