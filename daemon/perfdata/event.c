/* SPDX-License-Identifier: MIT */
#include "perfdata/event.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "base/alloc.h"

#define WORD sizeof(uint64_t)
#define BRANCH_WORDS 3

/* Fields of one word each, by where they stand. */
#define SAMPLE_BEFORE_ID (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)
#define SAMPLE_AFTER_TIME                                                                          \
        (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)
#define SAMPLE_AFTER_STACK                                                                         \
        (PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION)
#define SAMPLE_BEFORE_TRACE                                                                        \
        (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE |                 \
         PERF_SAMPLE_CODE_PAGE_SIZE)
#define TRAILER_FROM_ID (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)
#define TRAILER_AFTER_TIME (TRAILER_FROM_ID | PERF_SAMPLE_IDENTIFIER)
#define TRAILER_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | TRAILER_AFTER_TIME)

static size_t count_bits(uint64_t bits)
{
        return (size_t)__builtin_popcountll(bits);
}

static bool take_word(struct bytes *body, uint64_t *ret_word)
{
        return bytes_read(body, ret_word, WORD);
}

static bool take_items(struct bytes *body, uint64_t count, size_t words_each,
                       struct bytes *ret_items)
{
        return count <= body->size && bytes_take(body, count * words_each * WORD, ret_items);
}

static bool take_chain(struct bytes *body, struct bytes *ret_chain)
{
        uint64_t count;

        return take_word(body, &count) && take_items(body, count, 1, ret_chain);
}

static bool take_pid_and_time(struct bytes *body, uint64_t type, struct event *event)
{
        if ((type & PERF_SAMPLE_TID) && !(bytes_read(body, &event->pid, sizeof(event->pid)) &&
                                          bytes_read(body, &event->tid, sizeof(event->tid))))
                return false;
        return !(type & PERF_SAMPLE_TIME) || take_word(body, &event->time);
}

static bool skip_counts(struct bytes *body, uint64_t format)
{
        size_t n_times = count_bits(
                format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
        size_t words_each = 1 + count_bits(format & (PERF_FORMAT_ID | FORMAT_READ_LOST));
        uint64_t count = 1;
        struct bytes counts;

        if ((format & PERF_FORMAT_GROUP) && !take_word(body, &count))
                return false;
        return bytes_skip(body, n_times * WORD) && take_items(body, count, words_each, &counts);
}

/* Newer perf has an off-CPU stack in the raw data of a BPF event, after the thread and period. */
static void decode_off_cpu(struct bytes raw, struct event *event)
{
        struct bytes chain, rest;
        uint64_t context;
        uint32_t pid;

        if (!bytes_read(&raw, &pid, sizeof(pid)) || !bytes_skip(&raw, sizeof(uint32_t) + WORD) ||
            !take_chain(&raw, &chain))
                return;
        rest = chain;
        if (!take_word(&rest, &context) || context != (uint64_t)PERF_CONTEXT_USER)
                return;
        event->pid = pid;
        event->sample.chain = chain;
        event->sample.in_user = take_word(&rest, &event->sample.ip);
}

static bool take_raw(struct bytes *body, const struct perf_event_attr *attr, struct event *event)
{
        struct bytes raw;
        uint32_t size;

        if (!bytes_read(body, &size, sizeof(size)) || !bytes_take(body, size, &raw))
                return false;
        if (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT)
                decode_off_cpu(raw, event);
        return true;
}

static bool take_branches(struct bytes *body, const struct attribute *attribute,
                          struct bytes *ret_branches)
{
        bool has_index = attribute->attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX;
        uint64_t count;

        return take_word(body, &count) && bytes_skip(body, has_index ? WORD : 0) &&
               take_items(body, count, BRANCH_WORDS, ret_branches) &&
               bytes_skip(body, attribute->has_branch_counters ? count * WORD : 0);
}

static bool take_registers(struct bytes *body, uint64_t mask, struct bytes *ret_registers)
{
        uint64_t abi;

        return take_word(body, &abi) && (abi == PERF_SAMPLE_REGS_ABI_NONE ||
                                         take_items(body, count_bits(mask), 1, ret_registers));
}

static bool take_stack(struct bytes *body, struct bytes *ret_stack)
{
        uint64_t size, filled;
        struct bytes room;

        if (!take_word(body, &size))
                return false;
        return size == 0 || (bytes_take(body, size, &room) && take_word(body, &filled) &&
                             bytes_take(&room, filled, ret_stack));
}

/* A chain whose user part comes later ends in a marker and a cookie, which is no address. */
static void take_cookie(struct bytes *chain, uint64_t *cookie)
{
        uint64_t end[2];

        if (chain->size < sizeof(end))
                return;
        memcpy(end, chain->data + chain->size - sizeof(end), sizeof(end));
        if (end[0] == FORMAT_CONTEXT_USER_DEFERRED) {
                chain->size -= sizeof(end);
                *cookie = end[1];
        }
}

static bool take_trace(struct bytes *body, const struct perf_event_attr *attr, uint64_t *ret_size)
{
        uint64_t type = attr->sample_type;
        struct bytes registers;

        return bytes_skip(body, count_bits(type & SAMPLE_AFTER_STACK) * WORD) &&
               (!(type & PERF_SAMPLE_REGS_INTR) ||
                take_registers(body, attr->sample_regs_intr, &registers)) &&
               bytes_skip(body, count_bits(type & SAMPLE_BEFORE_TRACE) * WORD) &&
               take_word(body, ret_size) && *ret_size <= body->size;
}

static bool is_of_user(const struct record *record)
{
        return (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
}

static bool decode_sample(const struct record *record, const struct attribute *attribute,
                          struct event *event)
{
        const struct perf_event_attr *attr = &attribute->attr;
        uint64_t type = attr->sample_type;
        struct bytes body = record->body;

        event->kind = EVENT_SAMPLE;
        event->attr = attr;
        event->sample.in_user = is_of_user(record) && (type & PERF_SAMPLE_IP);
        event->sample.in_kernel =
                (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
        event->sample.period = attr->freq ? 1 : attr->sample_period;

        if ((type & PERF_SAMPLE_IDENTIFIER) && !bytes_skip(&body, WORD))
                return false;
        if ((type & PERF_SAMPLE_IP) && !take_word(&body, &event->sample.ip))
                return false;
        if (!take_pid_and_time(&body, type, event) ||
            !bytes_skip(&body, count_bits(type & SAMPLE_AFTER_TIME) * WORD))
                return false;
        if ((type & PERF_SAMPLE_PERIOD) && !take_word(&body, &event->sample.period))
                return false;
        if ((type & PERF_SAMPLE_READ) && !skip_counts(&body, attr->read_format))
                return false;
        event->sample.chain_field = body;
        if ((type & PERF_SAMPLE_CALLCHAIN) && !take_chain(&body, &event->sample.chain))
                return false;
        event->sample.chain_field.size -= body.size;
        take_cookie(&event->sample.chain, &event->sample.cookie);
        if ((type & PERF_SAMPLE_RAW) && !take_raw(&body, attr, event))
                return false;
        if ((type & PERF_SAMPLE_BRANCH_STACK) &&
            !take_branches(&body, attribute, &event->sample.branches))
                return false;
        event->sample.copy_fields = body;
        event->sample.is_32_bit = (type & PERF_SAMPLE_REGS_USER) && body.size > 0 &&
                                  body.data[0] == PERF_SAMPLE_REGS_ABI_32;
        if ((type & PERF_SAMPLE_REGS_USER) &&
            !take_registers(&body, attr->sample_regs_user, &event->sample.registers))
                return false;
        if ((type & PERF_SAMPLE_STACK_USER) && !take_stack(&body, &event->sample.stack))
                return false;
        event->sample.copy_fields.size -= body.size;
        return !(type & PERF_SAMPLE_AUX) || take_trace(&body, attr, &event->trace_size);
}

static bool decode_mapping(const struct record *record, struct bytes body, struct event *event)
{
        bool executable = !(record->header.misc & PERF_RECORD_MISC_MMAP_DATA);
        struct record_mmap mapping;
        struct record_mmap2 more = { 0 };
        struct bytes path;

        if (!bytes_read(&body, &mapping, sizeof(mapping)))
                return false;
        if (record->header.type == PERF_RECORD_MMAP2) {
                if (!bytes_read(&body, &more, sizeof(more)))
                        return false;
                executable = more.protection & PROT_EXEC;
        }
        if (!bytes_take_string(&body, &path))
                return false;

        event->pid = mapping.pid == FORMAT_HIDDEN_PID ? mapping.tid : mapping.pid;
        if (is_of_user(record)) {
                event->kind = EVENT_MAPPING;
                event->mapping.executable = executable;
                event->mapping.address = mapping.address;
                event->mapping.size = mapping.size;
                event->mapping.offset = mapping.offset;
                event->mapping.path = (const char *)path.data;
                if (!(record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
                        event->mapping.inode = more.file.inode;
        }
        return true;
}

static bool decode_fork(const struct record *record, struct bytes body, struct event *event)
{
        struct record_fork task;

        if (!bytes_read(&body, &task, sizeof(task)))
                return false;

        event->pid = task.pid;
        event->tid = task.tid;
        event->parent_tid = task.parent_tid;
        if (task.pid != task.parent_pid && !(record->header.misc & PERF_RECORD_MISC_FORK_EXEC)) {
                event->kind = EVENT_FORK;
                event->parent_pid = task.parent_pid;
        }
        return true;
}

static bool decode_command(const struct record *record, struct bytes body, struct event *event)
{
        struct bytes name;

        if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
                event->kind = EVENT_EXEC;
        if (!bytes_read(&body, &event->pid, sizeof(event->pid)))
                return false;
        if (bytes_read(&body, &event->tid, sizeof(event->tid)) && bytes_take_string(&body, &name))
                event->command = (const char *)name.data;
        return true;
}

/* The flags follow an offset and a size. */
static bool decode_trace_chunk(struct bytes body, struct event *event)
{
        uint64_t flags;

        if (!bytes_skip(&body, 2 * WORD) || !take_word(&body, &flags))
                return false;
        event->trace_lost = flags & PERF_AUX_FLAG_TRUNCATED;
        return true;
}

/* The record has no context marker, so the chain is copied behind one. */
static bool decode_deferred_chain(struct buffer *marked, struct bytes body, struct event *event)
{
        const uint64_t marker = PERF_CONTEXT_USER;
        struct bytes chain;

        if (!take_word(&body, &event->sample.cookie) || !take_chain(&body, &chain))
                return false;

        marked->size = 0;
        buffer_append(marked, &marker, sizeof(marker));
        buffer_append(marked, chain.data, chain.size);
        exit_unless_allocated(!marked->failed);
        event->kind = EVENT_SAMPLE;
        event->sample.chain = buffer_bytes(marked);
        return true;
}

static bool take_trailer(struct bytes *body, const struct perf_event_attr *attr,
                         struct event *event)
{
        size_t size = count_bits(attr->sample_type & TRAILER_FIELDS) * WORD;

        if (!attr->sample_id_all)
                return true;
        if (size > body->size)
                return false;

        body->size -= size;
        struct bytes trailer = { body->data + body->size, size };
        return take_pid_and_time(&trailer, attr->sample_type, event);
}

void trailer_append(struct buffer *buffer, const struct perf_event_attr *attr, uint32_t pid,
                    uint64_t time)
{
        const uint32_t pid_and_tid[] = { pid, pid };
        const uint64_t zero = 0;

        if (!attr->sample_id_all)
                return;
        if (attr->sample_type & PERF_SAMPLE_TID)
                buffer_append(buffer, pid_and_tid, sizeof(pid_and_tid));
        if (attr->sample_type & PERF_SAMPLE_TIME)
                buffer_append(buffer, &time, sizeof(time));
        for (size_t n = count_bits(attr->sample_type & TRAILER_AFTER_TIME); n > 0; n--)
                buffer_append(buffer, &zero, sizeof(zero));
}

/* perf sees to it that all events have the id in the same place. Returns 0 if there is none. */
static uint64_t peek_id(const struct record *record, const struct perf_event_attr *first)
{
        uint64_t type = first->sample_type, id = 0;
        bool has_identifier = type & PERF_SAMPLE_IDENTIFIER;
        struct bytes body = record->body;
        uint64_t offset;

        if (!has_identifier && !(type & PERF_SAMPLE_ID))
                return 0;
        if (record->header.type == PERF_RECORD_SAMPLE)
                offset = has_identifier ? 0 : count_bits(type & SAMPLE_BEFORE_ID) * WORD;
        else if (first->sample_id_all)
                offset = body.size -
                         (has_identifier ? 1 : count_bits(type & TRAILER_FROM_ID)) * WORD;
        else
                return 0;
        return bytes_skip(&body, offset) && take_word(&body, &id) ? id : 0;
}

static bool decode(struct buffer *scratch, const struct record *record,
                   const struct attribute *attribute, struct event *event)
{
        struct bytes body = record->body;

        if (record->header.type == PERF_RECORD_SAMPLE)
                return decode_sample(record, attribute, event);
        if (!take_trailer(&body, &attribute->attr, event))
                return false;

        switch (record->header.type) {
        case PERF_RECORD_MMAP:
        case PERF_RECORD_MMAP2:
                return decode_mapping(record, body, event);
        case PERF_RECORD_FORK:
                return decode_fork(record, body, event);
        case PERF_RECORD_COMM:
                return decode_command(record, body, event);
        case PERF_RECORD_AUX:
                return decode_trace_chunk(body, event);
        case RECORD_CALLCHAIN_DEFERRED:
                return decode_deferred_chain(scratch, body, event);
        default:
                return true;
        }
}

/* Returns NULL for the types that pass through, whatever they hold. */
static const char *describe(uint32_t type)
{
        static const char *const descriptions[] = {
                [PERF_RECORD_MMAP] = "a mapping",
                [PERF_RECORD_COMM] = "a command name",
                [PERF_RECORD_FORK] = "a fork",
                [PERF_RECORD_SAMPLE] = "a sample",
                [PERF_RECORD_MMAP2] = "a mapping",
                [RECORD_CALLCHAIN_DEFERRED] = "a deferred call chain",
        };

        return type < N_ELEMENTS(descriptions) ? descriptions[type] : NULL;
}

int event_decode(struct header *header, const struct record *record, struct buffer *scratch,
                 struct event *event)
{
        const struct attribute *attribute = header->attributes;
        const char *what = describe(record->header.type);

        if (header->n_attributes == 0)
                return input_damaged(header->input, record->offset,
                                     "a record comes before any event is described");

        /* The records that perf makes up have the id 0, and the layout of the first event. */
        uint64_t id = header->n_attributes > 1 ? peek_id(record, &attribute->attr) : 0;
        if (id != 0)
                attribute = header_find_attribute(header, id);
        if (!attribute && what)
                return input_damaged(header->input, record->offset,
                                     "%s has the id %" PRIu64 ", which no event has", what, id);

        if (attribute && !decode(scratch, record, attribute, event) && what)
                return input_damaged(header->input, record->offset,
                                     "%s of %u bytes is too short for its fields", what,
                                     record->header.size);
        return 0;
}
