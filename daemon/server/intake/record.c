/* SPDX-License-Identifier: MIT */
#include "server/intake/record.h"

#include <errno.h>

#include "base/macro.h"
#include "store/dumpfile.h"
#include "store/inlines.h"
#include "store/statistics.h"
#include "store/timers.h"

_Static_assert(sizeof(struct wire_line) == sizeof(struct dump_line),
               "lines are taken as they come");
_Static_assert(sizeof(struct wire_statistics) == sizeof(struct statistics), "and statistics");
_Static_assert(sizeof(struct wire_timer) == sizeof(struct timer) && WIRE_TIMERS_MAX == TIMERS_MAX,
               "and timers");
_Static_assert((int)WIRE_CLOCK_MONOTONIC == (int)CLOCK_KIND_MONOTONIC &&
                       (int)WIRE_CLOCK_COUNTER == (int)CLOCK_KIND_COUNTER,
               "clocks too");

/* These return the cause of a failure, or NULL. */

static const char *check_code(const struct function *function)
{
        if (function->code.size == 0)
                return "no code";
        if (function->address > UINT64_MAX - function->code.size)
                return "code past the end of the address space";
        if (function->code.size > WIRE_FUNCTION_MAX)
                return "more than 64 MiB of code";
        return NULL;
}

const char *record_check_load(const struct record *record)
{
        const struct function *function = &record->function;

        if (function->name.size > WIRE_NAME_MAX)
                return "a name of more than 64 KiB";
        if (function->code.size + function->lines.size + record->raw_eh_frame.size +
                    function->frame.size + function->links.size + function->inlines.size >
            WIRE_FUNCTION_MAX)
                return "a function of more than 64 MiB with its tables";
        if (function->bytecode && function->observed)
                return "a stub that is bytecode";
        return check_code(function);
}

static const char *parse_section(uint32_t type, struct bytes data, struct record *record)
{
        struct line line;

        switch (type) {
        case WIRE_SECTION_LINES:
                record->function.lines = data;
                while (function_next_line(&record->function, &data, &line))
                        continue;
                return data.size > 0 ? "a line table that is cut short" : NULL;
        case WIRE_SECTION_EH_FRAME:
                if (!bytes_read(&data, &record->raw_eh_frame_address, sizeof(uint64_t)))
                        return "unwind data without its address";
                record->raw_eh_frame = data;
                return NULL;
        case WIRE_SECTION_STATISTICS:
                bytes_take(&data, min_u64(data.size, STATISTICS_SIZE_MAX),
                           &record->function.statistics);
                return NULL;
        case WIRE_SECTION_OBSERVED:
                record->function.observed = true;
                record->function.overhang = data;
                return data.size > WIRE_OVERHANG_MAX ? "more than 15 bytes of overhang" : NULL;
        case WIRE_SECTION_FRAME:
                record->function.frame = data;
                return data.size > WIRE_FRAME_MAX ? "a frame section of more than 64 KiB" : NULL;
        case WIRE_SECTION_LINKS:
                record->function.links = data;
                return data.size > WIRE_LINKS_MAX ? "a section of links of more than 64 KiB" : NULL;
        case WIRE_SECTION_INLINES:
                record->function.inlines = data;
                return inlines_check(data);
        case WIRE_SECTION_BYTECODE:
                record->function.bytecode = true;
                return NULL;
        default:
                return NULL;
        }
}

static const char *parse_load(struct bytes body, struct record *record)
{
        struct function *function = &record->function;
        struct wire_load load;

        if (!bytes_read(&body, &load, sizeof(load)) ||
            !bytes_take(&body, load.name_size, &function->name) ||
            !bytes_take(&body, load.code_size, &function->code))
                return "a load that is cut short";
        if (load.name_size == 0)
                return "an empty name";

        while (body.size > 0) {
                struct wire_section section;
                struct bytes data;

                if (!bytes_read(&body, &section, sizeof(section)) ||
                    !bytes_take(&body, section.size, &data))
                        return "a section that is cut short";

                const char *cause = parse_section(section.type, data, record);
                if (cause)
                        return cause;
        }

        return record_check_load(record);
}

static const char *parse_body(struct bytes body, struct record *record)
{
        switch (record->type) {
        case WIRE_RECORD_LOAD:
                return parse_load(body, record);
        case WIRE_RECORD_MOVE:
                return bytes_read(&body, &record->target, sizeof(record->target))
                               ? NULL
                               : "a move without a target";
        case WIRE_RECORD_PATCH:
                record->function.code = body;
                return check_code(&record->function);
        case WIRE_RECORD_TIMERS:
                record->timers = body;
                return timer_table_check(&record->timers);
        case WIRE_RECORD_WINDOW:
        case WIRE_RECORD_WATCHED:
        case WIRE_RECORD_GAP:
                if (!bytes_read(&body, &record->span, sizeof(record->span)))
                        return "a span that is cut short";
                return record->span.until < record->time ? "a span that ends before it begins"
                                                         : NULL;
        default:
                return NULL;
        }
}

int record_parse(struct bytes bytes, struct record *ret_record, const char **ret_cause)
{
        struct wire_record header;

        bytes_read_padded(bytes, &header, sizeof(header));
        *ret_record = (struct record){
                .type = header.type,
                .clock = header.clock,
                .time = header.time,
                .function.address = header.address,
        };

        if (header.size != bytes.size || !bytes_skip(&bytes, sizeof(header)))
                *ret_cause = "a size that does not match";
        else if (header.type < WIRE_RECORD_LOAD || header.type > WIRE_RECORD_GAP)
                return -EOPNOTSUPP;
        else if (header.clock != WIRE_CLOCK_MONOTONIC && header.clock != WIRE_CLOCK_COUNTER)
                *ret_cause = "an unknown clock";
        else
                *ret_cause = parse_body(bytes, ret_record);
        return *ret_cause ? -EBADMSG : 0;
}

struct fact record_fact(const struct record *record, uint64_t time)
{
        struct fact fact = { time, record->function.address,
                             .size = record->function.code.size ?: 1 };

        switch (record->type) {
        case WIRE_RECORD_LOAD:
                fact.type = FACT_LOAD;
                return fact;
        case WIRE_RECORD_UNLOAD:
                fact.type = FACT_UNLOAD;
                return fact;
        case WIRE_RECORD_MOVE:
                fact.type = FACT_MOVE;
                fact.target = record->target;
                return fact;
        case WIRE_RECORD_PATCH:
                fact.type = FACT_PATCH;
                return fact;
        default:
                return fact_gap(fact.address, record->type != WIRE_RECORD_TIMERS, time, time);
        }
}
