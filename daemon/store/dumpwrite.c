/* SPDX-License-Identifier: MIT */
#include "store/dumpwrite.h"

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/text.h"
#include "store/ehframe.h"

/* How far a table may grow when the file names that it abbreviates are spelled out. */
#define REPEATED_NAMES_MAX (64 * MIB)

void dump_append_header(struct buffer *dump, uint32_t machine, uint32_t pid, enum clock_kind clock,
                        uint64_t time)
{
        struct dump_header header = {
                .magic = DUMP_MAGIC,
                .version = DUMP_VERSION,
                .size = sizeof(header),
                .machine = machine,
                .pid = pid,
                .time = time,
                .flags = clock == CLOCK_KIND_COUNTER ? DUMP_FLAG_ARCH_TIMESTAMP : 0,
        };

        buffer_append(dump, &header, sizeof(header));
}

static size_t begin_record(struct buffer *dump, size_t body_header_size)
{
        size_t start = dump->size;

        buffer_extend(dump, sizeof(struct dump_record) + body_header_size);
        return start;
}

static void end_record(struct buffer *dump, size_t start, enum dump_record_type type, uint64_t time,
                       const void *body_header, size_t body_header_size)
{
        struct dump_record record = { type, (uint32_t)(dump->size - start), time };

        buffer_set(dump, start, &record, sizeof(record));
        buffer_set(dump, start + sizeof(record), body_header, body_header_size);
}

static void append_string(struct buffer *dump, const char *text, size_t size)
{
        text_append_escaped(dump, text, size);
        buffer_append(dump, "", 1);
}

static void append_line(struct buffer *dump, uint64_t address, const struct line *line)
{
        struct dump_line entry = { address, line->line, line->column };
        /* An empty name would end the file table that perf builds. */
        const char *file = *line->file ? line->file : "?";

        buffer_append(dump, &entry, sizeof(entry));
        append_string(dump, file, strlen(file));
}

static void append_lines(struct buffer *dump, const struct function *function, uint64_t time)
{
        CLEANUP(freep) struct line *lines = NULL;
        struct dump_debug_info info = { .address = function->address };
        size_t n_lines, names_size = 0;

        dump->failed |= function_sort_lines(function, &lines, &n_lines) < 0;
        if (!lines)
                return;
        for (size_t i = 0; i < n_lines; i++) {
                names_size += strlen(lines[i].file);
                if (names_size > function->lines.size + REPEATED_NAMES_MAX)
                        return;
        }

        size_t start = begin_record(dump, sizeof(info));
        for (size_t i = 0; i < n_lines; i++) {
                if (i + 1 < n_lines && lines[i + 1].offset == lines[i].offset)
                        continue;
                /* samply finds nothing before the first entry, so that one covers the prologue. */
                uint64_t offset = info.n_lines++ == 0 ? 0 : lines[i].offset;
                append_line(dump, function->address + offset, &lines[i]);
        }
        /* perf ends the table at the last entry, which thus covers nothing. */
        append_line(dump, function->address + function->code.size, &lines[n_lines - 1]);
        info.n_lines++;
        end_record(dump, start, DUMP_DEBUG_INFO, time, &info, sizeof(info));
}

uint64_t dump_tail_size(const struct function *function)
{
        if (function->eh_frame.size == 0)
                return 0;
        return align_up(function->code.size, 8) - function->code.size + function->eh_frame.size +
               eh_frame_header_size(function->eh_frame);
}

static void append_unwinding(struct buffer *dump, struct bytes table, uint64_t time)
{
        struct dump_unwinding_info info = { .header_size = eh_frame_header_size(table) };
        size_t start = begin_record(dump, sizeof(info));

        /* perf reads the table through the function's mapping, so it has to count as mapped. */
        info.size = info.mapped_size = table.size + info.header_size;
        buffer_append(dump, table.data, table.size);
        eh_frame_append_header(dump, table);
        end_record(dump, start, DUMP_UNWINDING_INFO, time, &info, sizeof(info));
}

void dump_append_function(struct buffer *dump, const struct function *function,
                          const struct dump_stamp *stamp)
{
        struct dump_load load = {
                .pid = stamp->pid,
                /* perf trusts the tid: one of the client's choice could name another's code. */
                .tid = stamp->pid,
                .vma = function->address,
                .address = function->address,
                .code_size = function->code.size,
                .index = stamp->index,
        };

        append_lines(dump, function, stamp->time);
        if (stamp->unwinding && function->eh_frame.size > 0)
                append_unwinding(dump, function->eh_frame, stamp->time);

        size_t start = begin_record(dump, sizeof(load));
        append_string(dump, (const char *)function->name.data, function->name.size);
        buffer_append(dump, function->code.data, function->code.size);
        end_record(dump, start, DUMP_LOAD, stamp->time, &load, sizeof(load));
}
