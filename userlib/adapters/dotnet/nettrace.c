/* SPDX-License-Identifier: MIT */
/* The format is in EventPipeFormat.md of microsoft/perfview. */
#include <errno.h>

#include "nettrace.h"

#define PREAMBLE "Nettrace\x14\0\0\0!FastSerialization.1"
#define TRACE_OBJECT_SIZE 48
#define KINDS_MAX 256 /* it numbers kinds of event from 1, as it first writes each */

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
        size_t stream_size;
        struct utf16 provider;
        uint32_t event_ids[KINDS_MAX]; /* 0: another provider's */
        nettrace_callback *callback;
        void *context;
};

struct event_header {
        uint64_t kind;
        uint64_t size;
};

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
                struct payload event;

                if (!take_event_header(&block, &header) || header.kind >= KINDS_MAX ||
                    !payload_take(&block, header.size, &event))
                        return -EPROTO;

                if (header.kind == 0)
                        r = define_kind(reader, event);
                else if (reader->event_ids[header.kind])
                        r = reader->callback(reader->context, reader->event_ids[header.kind],
                                             event);
        }
        return r;
}

/* Its bytes are aligned in the stream. */
static bool take_block(const struct reader *reader, struct payload *rest, struct payload *ret_block)
{
        uint32_t size;

        return payload_read(rest, &size, sizeof(size)) &&
               payload_skip(rest, -(reader->stream_size - rest->size) % sizeof(size)) &&
               payload_take(rest, size, ret_block);
}

static bool has_text(struct payload payload, const char *text)
{
        return payload.size == strlen(text) && memcmp(payload.data, text, payload.size) == 0;
}

/* Its type is an object too, which ends in a name. */
static int read_object(struct reader *reader, struct payload *rest)
{
        struct __attribute__((packed)) {
                uint8_t tags[2];
                uint32_t version, oldest_reader, name_length;
        } type;
        struct payload name, body;
        uint8_t tag;

        if (!payload_read(rest, &type, sizeof(type)) ||
            !payload_take(rest, type.name_length, &name) || !payload_skip(rest, sizeof(tag)))
                return -EPROTO;

        bool whole = has_text(name, "Trace") ? payload_take(rest, TRACE_OBJECT_SIZE, &body)
                                             : take_block(reader, rest, &body);
        if (!whole || !payload_read(rest, &tag, sizeof(tag)) || tag != TAG_END)
                return -EPROTO;
        if (has_text(name, "EventBlock") || has_text(name, "MetadataBlock"))
                return read_events(reader, body);
        return 0;
}

int nettrace_read(struct payload stream, struct utf16 provider, nettrace_callback *callback,
                  void *context)
{
        struct reader reader = { stream.size, provider, .callback = callback, .context = context };
        struct payload preamble;
        uint8_t tag = 0;

        if (!payload_take(&stream, sizeof(PREAMBLE) - 1, &preamble) ||
            memcmp(preamble.data, PREAMBLE, preamble.size) != 0)
                return -EPROTO;

        while (payload_read(&stream, &tag, sizeof(tag)) && tag == TAG_BEGIN) {
                int r = read_object(&reader, &stream);
                if (r < 0)
                        return r;
        }
        return tag == TAG_NULL ? 0 : -EPROTO;
}
