/* SPDX-License-Identifier: MIT */
/* The notifications: checking what the runtime passes, and laying it out as records. */
#include "inlines.h"
#include "record.h"
#include "sized.h"

_Static_assert(JITDUMP_NAME_MAX == WIRE_NAME_MAX && JITDUMP_FUNCTION_MAX == WIRE_FUNCTION_MAX,
               "the header states the protocol's limits");
_Static_assert((int)JITDUMP_CLOCK_MONOTONIC == (int)WIRE_CLOCK_MONOTONIC &&
                       (int)JITDUMP_CLOCK_COUNTER == (int)WIRE_CLOCK_COUNTER,
               "clocks go on the wire as they are");

static int check_range(const void *address, size_t size)
{
        if (!address || size == 0)
                return -EINVAL;
        if (size > JITDUMP_FUNCTION_MAX)
                return -EMSGSIZE;
        return (uintptr_t)address + size < size ? -EINVAL : 0;
}

static int check_time(uint32_t clock, uint64_t timestamp)
{
        if (clock == JITDUMP_CLOCK_NOW)
                return timestamp == 0 ? 0 : -EINVAL;
        if (clock != JITDUMP_CLOCK_MONOTONIC && clock != BEST_CLOCK)
                return -EINVAL;

        /* Another CPU's counter may be a little ahead of ours. */
        return timestamp > stamp_now(clock) + stamp_while(clock) / 1024 ? -EINVAL : 0;
}

static inline int measure_load(const char *name, const void *address, size_t code_size,
                               struct wire_load *ret_load)
{
        if (!name || !*name)
                return -EINVAL;

        int r = check_range(address, code_size);
        if (r < 0)
                return r;

        size_t name_size = strnlen(name, JITDUMP_NAME_MAX + 1);
        *ret_load = (struct wire_load){ (uint32_t)name_size, (uint32_t)code_size };
        return name_size > JITDUMP_NAME_MAX ? -EMSGSIZE : 0;
}

static inline struct wire_record make_header(enum wire_record_type type, const void *address,
                                             size_t body_size)
{
        return (struct wire_record){
                .size = (uint32_t)(sizeof(struct wire_record) + body_size),
                .type = (uint16_t)type,
                .address = (uintptr_t)address,
        };
}

/* Code that is too large to send is there all the same. */
static int refuse(struct jitdump *handle, const void *address, size_t size, int error)
{
        return error == -EMSGSIZE
                       ? record_drop(handle, make_header(WIRE_RECORD_LOAD, address, 0), size, error)
                       : error;
}

struct table_sizes {
        size_t lines, inlines;
};

static int measure_tables(const struct jitdump_code *code, const struct load_extras *extras,
                          struct table_sizes *ret_sizes)
{
        size_t room = JITDUMP_FUNCTION_MAX - code->code_size, size = 0;

        if ((code->n_lines > 0 && !code->lines) || (code->eh_frame_size > 0 && !code->eh_frame))
                return -EINVAL;
        if (code->eh_frame_size > room || extras->frame_size > WIRE_FRAME_MAX ||
            extras->links_size > WIRE_LINKS_MAX ||
            extras->frame_size + extras->links_size > room - code->eh_frame_size)
                return -EMSGSIZE;
        room -= code->eh_frame_size + extras->frame_size + extras->links_size;

        for (size_t i = 0; i < code->n_lines; i++) {
                if (!code->lines[i].file || code->lines[i].inlined > code->n_inlines)
                        return -EINVAL;
                size += sizeof(struct wire_line) + strnlen(code->lines[i].file, room) + 1;
                if (size > room)
                        return -EMSGSIZE;
        }
        ret_sizes->lines = size;
        return inlines_measure(code, &ret_sizes->inlines)
                       ?: ret_sizes->inlines > room - size ? -EMSGSIZE
                                                           : 0;
}

static int translate_statistics(const struct jitdump_statistics *given,
                                struct wire_statistics *ret_statistics)
{
        struct jitdump_statistics whole;

        if (sized_read(&whole, sizeof(whole), given) < 0 || whole.zeros >> WIRE_STATISTIC_COUNT)
                return -EINVAL;

        const char *opt_level = whole.opt_level ?: "";
        size_t length = strnlen(opt_level, JITDUMP_OPT_LEVEL_MAX + 1);
        if (length > JITDUMP_OPT_LEVEL_MAX)
                return -EMSGSIZE;

        *ret_statistics = (struct wire_statistics){
                .method_index = whole.method_index,
                .known = whole.zeros,
                .values = { whole.il_bytes, whole.basic_blocks, whole.compile_cycles,
                            whole.compile_ns, whole.runtime_cycles, whole.runtime_ns },
        };
        memcpy(ret_statistics->opt_level, opt_level, length);
        for (unsigned i = 0; i < WIRE_STATISTIC_COUNT; i++)
                ret_statistics->known |= (uint64_t)(ret_statistics->values[i] != 0) << i;
        return 0;
}

static size_t section_span(size_t size)
{
        return size > 0 ? sizeof(struct wire_section) + size : 0;
}

static bool begin_section(struct record *record, enum wire_section_type type, size_t size)
{
        struct wire_section section = { type, (uint32_t)size };

        if (size > 0)
                record_put(record, &section, sizeof(section));
        return size > 0;
}

static void put_lines(struct record *record, const struct jitdump_code *code)
{
        for (size_t i = 0; i < code->n_lines; i++) {
                const struct jitdump_line *line = &code->lines[i];
                struct wire_line entry = { line->offset, line->line, line->column };

                record_put(record, &entry, sizeof(entry));
                record_put(record, line->file, strlen(line->file) + 1);
        }
}

static int send_code(struct jitdump *handle, const struct jitdump_code *code,
                     const struct load_extras *extras, const struct wire_load *load,
                     struct table_sizes sizes, const struct wire_statistics *statistics)
{
        size_t statistics_size = statistics ? sizeof(*statistics) : 0;
        const void *bytes = code->bytes ? code->bytes : code->address;
        uint64_t frame_address = (uintptr_t)code->eh_frame;
        size_t frame_size = code->eh_frame_size ? sizeof(frame_address) + code->eh_frame_size : 0;
        struct wire_record header = make_header(
                WIRE_RECORD_LOAD, code->address,
                sizeof(*load) + load->name_size + load->code_size + section_span(sizes.lines) +
                        section_span(sizes.inlines) + section_span(frame_size) +
                        section_span(statistics_size) + section_span(extras->frame_size) +
                        section_span(extras->links_size) +
                        (extras->bytecode ? sizeof(struct wire_section) : 0));
        struct record record;

        header.clock = (uint8_t)code->clock;
        header.time = code->timestamp;
        int r = record_begin(&record, handle, header, load->code_size);
        if (r < 0)
                return r;

        record_put(&record, load, sizeof(*load));
        record_put(&record, code->name, load->name_size);
        if (code->flags & JITDUMP_CODE_MAY_FAULT)
                record_put_carefully(&record, bytes, load->code_size);
        else
                record_put(&record, bytes, load->code_size);

        if (begin_section(&record, WIRE_SECTION_LINES, sizes.lines))
                put_lines(&record, code);
        if (begin_section(&record, WIRE_SECTION_INLINES, sizes.inlines))
                inlines_put(&record, code);
        if (begin_section(&record, WIRE_SECTION_EH_FRAME, frame_size)) {
                record_put(&record, &frame_address, sizeof(frame_address));
                record_put(&record, code->eh_frame, code->eh_frame_size);
        }
        if (begin_section(&record, WIRE_SECTION_STATISTICS, statistics_size))
                record_put(&record, statistics, statistics_size);
        if (begin_section(&record, WIRE_SECTION_FRAME, extras->frame_size))
                record_put(&record, extras->frame, extras->frame_size);
        if (begin_section(&record, WIRE_SECTION_LINKS, extras->links_size))
                record_put(&record, extras->links, extras->links_size);
        if (extras->bytecode)
                record_put(&record, &(struct wire_section){ .type = WIRE_SECTION_BYTECODE },
                           sizeof(struct wire_section));
        return record_end(&record);
}

static int load_code(struct jitdump *handle, const struct jitdump_code *code,
                     const struct load_extras *extras)
{
        struct wire_statistics statistics;
        struct wire_load load;
        struct table_sizes sizes;

        int r = measure_load(code->name, code->address, code->code_size, &load);
        if (r == 0)
                r = measure_tables(code, extras, &sizes);
        if (r == 0 && code->statistics)
                r = translate_statistics(code->statistics, &statistics);
        if (r < 0)
                return refuse(handle, code->address, code->code_size, r);
        return send_code(handle, code, extras, &load, sizes, code->statistics ? &statistics : NULL);
}

int record_load(struct jitdump *handle, const struct jitdump_code *code,
                const struct load_extras *extras)
{
        struct jitdump_code whole;

        if (!code || sized_read(&whole, sizeof(whole), code) < 0 ||
            (whole.flags & ~JITDUMP_CODE_MAY_FAULT) || check_time(whole.clock, whole.timestamp) < 0)
                return -EINVAL;
        return load_code(handle, &whole, extras);
}

PUBLIC int jitdump_load_code(struct jitdump *handle, const struct jitdump_code *code)
{
        return record_load(handle, code, &(struct load_extras){ 0 });
}

static COLD int load_in_full(struct jitdump *handle, const char *name, const void *code,
                             size_t size)
{
        struct jitdump_code whole = { .name = name, .address = code, .code_size = size };

        return load_code(handle, &whole, &(struct load_extras){ 0 });
}

static NOINLINE int load_connected(struct jitdump *handle, const char *name, const void *code,
                                   size_t size, struct ring *ring)
{
        uint8_t clock = load_relaxed(&handle->stamp_clock);
        uint64_t now = record_stamp(handle, clock), position;
        struct wire_load load;

        if (measure_load(name, code, size, &load) < 0)
                return load_in_full(handle, name, code, size);

        struct wire_record header =
                make_header(WIRE_RECORD_LOAD, code, sizeof(load) + load.name_size + size);
        uint64_t span = wire_slot_span(header.size);
        if (!ring_reserve_at_once(ring, span, &position))
                return load_in_full(handle, name, code, size);

        struct record record = { .cursor = (uint8_t *)(ring_slot(ring, position) + 1) };
        record_put_header(&record, header, clock, now);
        record_put(&record, &load, sizeof(load));
        record_put(&record, name, load.name_size);
        record_put(&record, code, size);
        ring_seal(ring, position, header.size, 0);
        ring_prefetch(ring, position + span, span);
        if (record_link_is_due(handle, ring, now))
                record_tend_link(&(struct record){ .handle = handle,
                                                   .patience.duration = handle->wait,
                                                   .ring = ring,
                                                   .now = now,
                                                   .clock = clock });
        return 0;
}

static NOINLINE int load_unconnected(struct jitdump *handle, const char *name, const void *code,
                                     size_t size)
{
        struct wire_load load;

        if (measure_load(name, code, size, &load) == 0 && record_goes_nowhere(handle))
                return -ENOTCONN;
        return load_in_full(handle, name, code, size);
}

/* The call whose speed counts most has short cuts for its two steady states. */
PUBLIC int jitdump_load(struct jitdump *handle, const char *name, const void *code, size_t size)
{
        if (!handle || size > load_relaxed(&handle->largest))
                return load_in_full(handle, name, code, size);

        struct ring *ring = atomic_load_explicit(&handle->session->accepting, memory_order_acquire);
        return ring ? load_connected(handle, name, code, size, ring)
                    : load_unconnected(handle, name, code, size);
}

static int send_plain(struct jitdump *handle, struct wire_record header, const void *body,
                      uint64_t extent)
{
        struct record record;

        int r = record_begin(&record, handle, header, extent);
        if (r < 0)
                return r;
        if (body)
                record_put(&record, body, header.size - sizeof(header));
        return record_end(&record);
}

PUBLIC int jitdump_move(struct jitdump *handle, const void *from, const void *to)
{
        uint64_t target = (uintptr_t)to;

        if (!from || !to)
                return -EINVAL;
        return send_plain(handle, make_header(WIRE_RECORD_MOVE, from, sizeof(target)), &target,
                          target);
}

PUBLIC int jitdump_patch(struct jitdump *handle, const void *address, const void *bytes,
                         size_t size)
{
        int r = check_range(address, size);
        if (r < 0)
                return refuse(handle, address, size, r);
        return send_plain(handle, make_header(WIRE_RECORD_PATCH, address, size),
                          bytes ? bytes : address, size);
}

static int send_unload(struct jitdump *handle, const void *code, uint32_t clock, uint64_t timestamp)
{
        struct wire_record header = make_header(WIRE_RECORD_UNLOAD, code, 0);

        if (!code || check_time(clock, timestamp) < 0)
                return -EINVAL;
        header.clock = (uint8_t)clock;
        header.time = timestamp;
        return send_plain(handle, header, NULL, 1);
}

PUBLIC int jitdump_unload(struct jitdump *handle, const void *code)
{
        return send_unload(handle, code, JITDUMP_CLOCK_NOW, 0);
}

PUBLIC int jitdump_unload_at(struct jitdump *handle, const void *code, enum jitdump_clock clock,
                             uint64_t timestamp)
{
        return send_unload(handle, code, clock, timestamp);
}
