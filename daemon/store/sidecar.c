/* SPDX-License-Identifier: MIT */
#include "store/sidecar.h"

#include "base/cleanup.h"
#include "base/io.h"
#include "base/macro.h"
#include "base/text.h"
#include "store/dumpwrite.h"

void sidecar_append_header(struct buffer *sidecar)
{
        struct sidecar_header header = { .version = SIDECAR_VERSION, .size = sizeof(header) };

        memcpy(header.magic, SIDECAR_MAGIC, sizeof(header.magic));
        buffer_append(sidecar, &header, sizeof(header));
}

size_t sidecar_begin_entry(struct buffer *sidecar)
{
        size_t start = sidecar->size;

        buffer_extend(sidecar, sizeof(struct sidecar_entry_header));
        return start;
}

void sidecar_end_entry(struct buffer *sidecar, size_t start, enum sidecar_type type,
                       unsigned detail)
{
        struct sidecar_entry_header header = {
                .size = (uint32_t)(sidecar->size - start),
                .type = (uint16_t)type,
                .detail = (uint16_t)detail,
        };

        buffer_set(sidecar, start, &header, sizeof(header));
        buffer_pad(sidecar, SIDECAR_ALIGN);
}

void sidecar_append(struct buffer *sidecar, enum sidecar_type type, unsigned detail,
                    const void *body, size_t size)
{
        size_t start = sidecar_begin_entry(sidecar);

        buffer_append(sidecar, body, size);
        sidecar_end_entry(sidecar, start, type, detail);
}

static void append_section(struct buffer *sidecar, enum sidecar_section_type type,
                           struct bytes data)
{
        struct sidecar_section section = { type, (uint32_t)data.size };

        buffer_append(sidecar, &section, sizeof(section));
        buffer_append(sidecar, data.data, data.size);
}

static void append_sections(struct buffer *sidecar, const struct function *function)
{
        if (function->eh_frame.size > 0)
                append_section(sidecar, SIDECAR_SECTION_EH_FRAME, function->eh_frame);
        if (function->statistics.size > 0)
                append_section(sidecar, SIDECAR_SECTION_STATISTICS, function->statistics);
        if (function->observed)
                append_section(sidecar, SIDECAR_SECTION_OBSERVED, function->overhang);
        if (function->inlines.size > 0)
                append_section(sidecar, SIDECAR_SECTION_INLINES, function->inlines);
        if (function->frame.size > 0)
                append_section(sidecar, SIDECAR_SECTION_FRAME, function->frame);
        if (function->links.size > 0)
                append_section(sidecar, SIDECAR_SECTION_LINKS, function->links);
        if (function->bytecode)
                append_section(sidecar, SIDECAR_SECTION_BYTECODE, (struct bytes){ 0 });
}

void sidecar_append_load(struct buffer *sidecar, enum sidecar_type type, unsigned detail,
                         const struct sidecar_load *load, const struct function *function)
{
        size_t start = sidecar_begin_entry(sidecar);

        buffer_append(sidecar, load, sizeof(*load));
        append_sections(sidecar, function);
        sidecar_end_entry(sidecar, start, type, detail);
}

void sidecar_append_whole_load(struct buffer *sidecar, enum sidecar_type type,
                               enum function_origin origin, uint64_t time,
                               const struct function *function)
{
        struct sidecar_load load = { time, function->address,
                                     .code_size = (uint32_t)function->code.size };
        CLEANUP(buffer_deinit) struct buffer records = { 0 };
        size_t start = sidecar_begin_entry(sidecar);

        dump_append_function(&records, function, &(struct dump_stamp){ 0 });
        sidecar->failed |= records.failed;
        buffer_append(sidecar, &load, sizeof(load));
        append_section(sidecar, SIDECAR_SECTION_RECORDS, buffer_bytes(&records));
        append_sections(sidecar, function);
        sidecar_end_entry(sidecar, start, type, origin);
}

void sidecar_append_fact(struct buffer *sidecar, const struct fact *fact, const void *bytes)
{
        static const enum sidecar_type types[] = {
                [FACT_PATCH] = SIDECAR_PATCH,   [FACT_UNLOAD] = SIDECAR_UNLOAD,
                [FACT_UNMAP] = SIDECAR_UNMAP,   [FACT_GAP] = SIDECAR_GAPS,
                [FACT_REGION] = SIDECAR_REGION,
        };
        struct sidecar_gap body = { fact->time, fact->address, fact->size, fact->until };
        size_t start = sidecar_begin_entry(sidecar);

        buffer_append(sidecar, &body,
                      fact->type == FACT_GAP      ? sizeof(struct sidecar_gap)
                      : fact->type == FACT_UNLOAD ? offsetof(struct sidecar_range, size)
                                                  : sizeof(struct sidecar_range));
        if (fact->type == FACT_PATCH)
                buffer_append(sidecar, bytes, fact->size);
        sidecar_end_entry(sidecar, start, types[fact->type],
                          fact->observed ? ORIGIN_OBSERVED : fact->detail);
}

bool sidecar_is_marked(const struct sidecar_entry *entry, enum sidecar_section_type mark)
{
        struct bytes rest = entry->body;
        struct sidecar_section section;
        struct sidecar_load load;

        if (!sidecar_has_records(entry) || !bytes_read(&rest, &load, sizeof(load)) ||
            load.dump_size > 0)
                return false;
        while (bytes_read(&rest, &section, sizeof(section)) && bytes_skip(&rest, section.size))
                if (section.type == mark)
                        return true;
        return false;
}

bool sidecar_take_fact(struct sidecar_entry *entry, struct fact *ret_fact)
{
        /* Most bodies begin alike. */
        struct sidecar_gap body = SIDECAR_BODY(entry, struct sidecar_gap);
        struct fact fact = { body.time, body.address, .size = body.size, .type = FACT_LOAD,
                             .detail = (uint8_t)min_u64(entry->detail, UINT8_MAX) };
        struct sidecar_symbol symbol;

        switch (entry->type) {
        case SIDECAR_LOAD:
                fact.size = SIDECAR_BODY(entry, struct sidecar_load).code_size;
                fact.observed = sidecar_is_marked(entry, SIDECAR_SECTION_OBSERVED);
                fact.bytecode = sidecar_is_marked(entry, SIDECAR_SECTION_BYTECODE);
                break;
        case SIDECAR_SYMBOL:
                /* All are at one instant, so that a later one ends what it overlaps. */
                symbol = SIDECAR_BODY(entry, struct sidecar_symbol);
                fact = (struct fact){ .address = symbol.address, .size = symbol.size };
                break;
        case SIDECAR_MOVE:
                fact.type = FACT_MOVE;
                break;
        case SIDECAR_PATCH:
                fact.type = FACT_PATCH;
                fact.observed = entry->detail == ORIGIN_OBSERVED;
                break;
        case SIDECAR_UNLOAD:
                fact.type = FACT_UNLOAD;
                fact.observed = entry->detail == ORIGIN_OBSERVED;
                break;
        case SIDECAR_UNMAP:
                fact.type = FACT_UNMAP;
                break;
        case SIDECAR_REGION:
                fact.type = FACT_REGION;
                break;
        case SIDECAR_GAPS:
                *ret_fact = fact_gap(body.address, body.size, body.time, body.until);
                return body.size > 0 && bytes_skip(&entry->body, sizeof(body));
        default:
                return false;
        }
        *ret_fact = fact;
        entry->type = 0;
        return true;
}

void sidecar_append_symbol(struct buffer *sidecar, uint64_t address, uint32_t size,
                           struct bytes name)
{
        struct sidecar_symbol symbol = { .address = address, .size = size };
        size_t start = sidecar_begin_entry(sidecar);

        buffer_append(sidecar, &symbol, sizeof(symbol));
        text_append_escaped(sidecar, (const char *)name.data, name.size);
        buffer_append(sidecar, "", 1);
        sidecar_end_entry(sidecar, start, SIDECAR_SYMBOL, 0);
}

bool sidecar_take_entry(struct bytes *entries, struct sidecar_entry *ret_entry)
{
        struct sidecar_entry_header header;
        struct bytes rest = *entries;

        if (!bytes_read(&rest, &header, sizeof(header)) || header.size < sizeof(header) ||
            !bytes_take(&rest, header.size - sizeof(header), &ret_entry->body) ||
            !bytes_skip(entries, align_up(header.size, SIDECAR_ALIGN)))
                return false;

        ret_entry->type = header.type;
        ret_entry->detail = header.detail;
        return true;
}

int sidecar_read_function(const struct sidecar_entry *entry, struct bytes records,
                          struct function *ret_function)
{
        struct bytes rest = entry->body, data;
        struct sidecar_section section;
        struct sidecar_load load;

        if (!bytes_read(&rest, &load, sizeof(load)))
                return -EBADMSG;
        if (load.dump_size == 0 &&
            (!bytes_read(&rest, &section, sizeof(section)) ||
             section.type != SIDECAR_SECTION_RECORDS || !bytes_take(&rest, section.size, &records)))
                return -EBADMSG;
        if (dump_read_function(records, ret_function) < 0 ||
            ret_function->code.size != load.code_size)
                return -EBADMSG;

        while (bytes_read(&rest, &section, sizeof(section)) &&
               bytes_take(&rest, section.size, &data)) {
                if (section.type == SIDECAR_SECTION_EH_FRAME)
                        ret_function->eh_frame = data;
                if (section.type == SIDECAR_SECTION_STATISTICS)
                        ret_function->statistics = data;
                if (section.type == SIDECAR_SECTION_FRAME)
                        ret_function->frame = data;
                if (section.type == SIDECAR_SECTION_LINKS)
                        ret_function->links = data;
                if (section.type == SIDECAR_SECTION_INLINES)
                        ret_function->inlines = data;
                if (section.type == SIDECAR_SECTION_BYTECODE)
                        ret_function->bytecode = true;
                if (section.type == SIDECAR_SECTION_OBSERVED) {
                        ret_function->observed = true;
                        ret_function->overhang = data;
                }
        }
        return 0;
}

int sidecar_read_symbol(const struct sidecar_entry *entry, struct function *ret_function)
{
        struct bytes rest = entry->body, name;
        struct sidecar_symbol symbol;

        if (!bytes_read(&rest, &symbol, sizeof(symbol)) || !bytes_take_string(&rest, &name))
                return -EBADMSG;
        *ret_function =
                (struct function){ .address = symbol.address, .name = name, .code_unknown = true };
        return 0;
}

int sidecar_take_header(struct bytes *file, struct sidecar_header *ret_header)
{
        const size_t size_min = offsetof(struct sidecar_header, checkpoint);
        struct bytes header;

        if (file->size < size_min)
                return -ENODATA;
        bytes_read_padded(*file, ret_header, sizeof(*ret_header));
        if (memcmp(ret_header->magic, SIDECAR_MAGIC, sizeof(ret_header->magic)) != 0)
                return -EBADMSG;
        if (ret_header->version > SIDECAR_VERSION)
                return -EPROTONOSUPPORT;
        if (ret_header->size < size_min || !bytes_take(file, ret_header->size, &header))
                return -EBADMSG;
        bytes_read_padded(header, ret_header, sizeof(*ret_header));
        return 0;
}

int sidecar_read_identity(struct bytes file, struct identity *ret_identity)
{
        struct sidecar_header header;
        struct sidecar_entry entry;

        int r = sidecar_take_header(&file, &header);
        if (r < 0)
                return r;
        if (!sidecar_take_entry(&file, &entry))
                return -ENODATA;

        struct identity identity = SIDECAR_BODY(&entry, struct identity);
        if (entry.type != SIDECAR_IDENTITY || identity.id[sizeof(identity.id) - 1] != '\0' ||
            (identity.timeline != CLOCK_KIND_MONOTONIC && identity.timeline != CLOCK_KIND_COUNTER))
                return -EBADMSG;
        *ret_identity = identity;
        return 0;
}

uint64_t sidecar_find_image(struct bytes file)
{
        struct sidecar_header header;
        struct sidecar_entry entry;

        if (sidecar_take_header(&file, &header) < 0)
                return 0;
        while (sidecar_take_entry(&file, &entry) && entry.type != SIDECAR_LOAD)
                if (entry.type == SIDECAR_IMAGE)
                        return SIDECAR_BODY(&entry, uint64_t);
        return 0;
}

struct bytes sidecar_find_committed(struct bytes entries, uint64_t dump_size)
{
        struct bytes committed = { .data = entries.data };

        for (struct sidecar_entry entry; sidecar_take_entry(&entries, &entry);) {
                if (entry.type != SIDECAR_COMMIT)
                        continue;
                /* After a power failure the two files need not have reached the disk alike. */
                if (SIDECAR_BODY(&entry, struct sidecar_commit).dump_size > dump_size)
                        break;
                committed.size = (size_t)(entries.data - committed.data);
        }
        return committed;
}

bool sidecar_read_checkpoint(int fd, uint64_t offset, struct checkpoint *ret_checkpoint)
{
        struct {
                struct sidecar_entry_header header;
                struct sidecar_checkpoint body;
        } head;

        if (offset == 0 || io_read_at(fd, &head, sizeof(head), offset) < 0 ||
            head.header.type != SIDECAR_CHECKPOINT || head.header.size < sizeof(head) ||
            head.body.offset != offset || head.body.previous >= offset)
                return false;
        *ret_checkpoint =
                (struct checkpoint){ head.body, offset + sizeof(head), offset + head.header.size };
        return true;
}
