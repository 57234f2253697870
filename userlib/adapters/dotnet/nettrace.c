/* SPDX-License-Identifier: MIT */
/* The format is in EventPipeFormat.md of microsoft/perfview. */
#include <errno.h>
#include <stdlib.h>

#include "nettrace.h"

#define PREAMBLE "Nettrace\x14\0\0\0!FastSerialization.1"
#define TRACE_OBJECT_SIZE 48
#define BLOCK_MAX (16U << 20) /* the runtime's are 100 KiB */
#define KINDS_MAX 256         /* it numbers kinds of event from 1, as it first writes each */

enum {
        TAG_NULL = 1,
        TAG_BEGIN = 5,
        TAG_END = 6
};

#define BLOCK_COMPRESSED 1

/* The fields in an event's header. The others are as in the block's previous event. */
enum {
        HAS_KIND = 1 << 0,
        HAS_SEQUENCE = 1 << 1,
        HAS_THREAD = 1 << 2,
        HAS_STACK = 1 << 3,
        HAS_ACTIVITY = 1 << 4,
        HAS_RELATED_ACTIVITY = 1 << 5,
        HAS_SIZE = 1 << 7,
};

struct reader {
        FILE *in;
        uint64_t offset;
        struct utf16 provider;
        uint32_t event_ids[KINDS_MAX]; /* 0: another provider's */
        nettrace_callback *callback;
        void *context;
};

struct event_header {
        uint64_t kind;
        uint64_t size;
};

static bool read_exactly(struct reader *reader, void *data, size_t size)
{
        reader->offset += size;
        return fread(data, 1, size, reader->in) == size;
}

static bool take_varint(struct payload *block, uint64_t *ret)
{
        uint8_t byte;

        *ret = 0;
        for (unsigned shift = 0; shift < 64 && payload_read(block, &byte, 1); shift += 7) {
                *ret |= (uint64_t)(byte & 0x7f) << shift;
                if (!(byte & 0x80))
                        return true;
        }
        return false;
}

static bool take_event_header(struct payload *block, struct event_header *header)
{
        uint64_t unused;
        uint8_t has;

        if (!payload_read(block, &has, 1) || (has & HAS_KIND && !take_varint(block, &header->kind)))
                return false;

        /* The sequence number comes with a thread and a processor. The time is always there. */
        int numbers = 3 * !!(has & HAS_SEQUENCE) + !!(has & HAS_THREAD) + !!(has & HAS_STACK) + 1;
        while (numbers-- > 0)
                if (!take_varint(block, &unused))
                        return false;

        return payload_skip(block, has & HAS_ACTIVITY ? 16 : 0) &&
               payload_skip(block, has & HAS_RELATED_ACTIVITY ? 16 : 0) &&
               (!(has & HAS_SIZE) || take_varint(block, &header->size));
}

static int define_kind(struct reader *reader, struct payload event)
{
        struct utf16 provider;
        uint32_t kind, id;

        if (!payload_read(&event, &kind, sizeof(kind)) || kind == 0 || kind >= KINDS_MAX ||
            !payload_take_string(&event, &provider) || !payload_read(&event, &id, sizeof(id)))
                return -EPROTO;

        reader->event_ids[kind] = utf16_equal(provider, reader->provider) ? id : 0;
        return 0;
}

/* An event of kind 0 is metadata, which defines another kind. */
static int read_events(struct reader *reader, struct payload block)
{
        struct event_header header = { 0 };
        struct {
                uint16_t size, flags;
        } head;
        int r = 0;

        if (!payload_read(&block, &head, sizeof(head)) || !(head.flags & BLOCK_COMPRESSED) ||
            !payload_skip(&block, head.size - sizeof(head)))
                return -EPROTO;

        while (r >= 0 && block.size > 0) {
                if (!take_event_header(&block, &header) || header.kind >= KINDS_MAX)
                        return -EPROTO;

                struct payload event = { block.data, header.size };
                if (!payload_skip(&block, header.size))
                        return -EPROTO;

                if (header.kind == 0)
                        r = define_kind(reader, event);
                else if (reader->event_ids[header.kind])
                        r = reader->callback(reader->context, reader->event_ids[header.kind],
                                             event);
        }
        return r;
}

static int read_block(struct reader *reader, bool has_events)
{
        uint32_t size, padding;

        if (!read_exactly(reader, &size, sizeof(size)) || size > BLOCK_MAX ||
            !read_exactly(reader, &padding, -reader->offset % sizeof(padding)))
                return -EPROTO;

        uint8_t *data = malloc(size ?: 1);
        if (!data)
                return -ENOMEM;

        int r = read_exactly(reader, data, size) ? 0 : -EPROTO;
        if (r == 0 && has_events)
                r = read_events(reader, (struct payload){ data, size });
        free(data);
        return r;
}

/* Its type is an object too, which ends in a name. */
static int read_object(struct reader *reader)
{
        struct __attribute__((packed)) {
                uint8_t tags[2];
                uint32_t version, oldest_reader, name_length;
        } type;
        uint8_t trace[TRACE_OBJECT_SIZE], tag;
        char name[32] = "";
        int r;

        if (!read_exactly(reader, &type, sizeof(type)) || type.name_length >= sizeof(name) ||
            !read_exactly(reader, name, type.name_length) || !read_exactly(reader, &tag, 1))
                return -EPROTO;

        if (strcmp(name, "Trace") == 0)
                r = read_exactly(reader, trace, sizeof(trace)) ? 0 : -EPROTO;
        else
                r = read_block(reader, strcmp(name, "EventBlock") == 0 ||
                                               strcmp(name, "MetadataBlock") == 0);
        if (r < 0)
                return r;
        return read_exactly(reader, &tag, 1) && tag == TAG_END ? 0 : -EPROTO;
}

int nettrace_read(FILE *in, struct utf16 provider, nettrace_callback *callback, void *context)
{
        struct reader reader = {
                .in = in,
                .provider = provider,
                .callback = callback,
                .context = context,
        };
        char preamble[sizeof(PREAMBLE) - 1];
        uint8_t tag = 0;

        if (!read_exactly(&reader, preamble, sizeof(preamble)) ||
            memcmp(preamble, PREAMBLE, sizeof(preamble)) != 0)
                return -EPROTO;

        while (read_exactly(&reader, &tag, 1) && tag == TAG_BEGIN) {
                int r = read_object(&reader);
                if (r < 0)
                        return r;
        }
        return tag == TAG_NULL ? 0 : -EPROTO;
}
