/* SPDX-License-Identifier: MIT */
#include "server/notification.h"

#include <errno.h>

#include "base/macro.h"
#include "store/dumpfile.h"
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

const char *notification_check_load(const struct notification *notification)
{
        const struct function *function = &notification->function;

        if (function->name.size > WIRE_NAME_MAX)
                return "a name of more than 64 KiB";
        if (function->code.size + function->lines.size + notification->raw_eh_frame.size >
            WIRE_FUNCTION_MAX)
                return "a function of more than 64 MiB with its tables";
        return check_code(function);
}

static const char *parse_section(uint32_t type, struct bytes data,
                                 struct notification *notification)
{
        struct line line;

        switch (type) {
        case WIRE_SECTION_LINES:
                notification->function.lines = data;
                while (function_next_line(&notification->function, &data, &line))
                        continue;
                return data.size > 0 ? "a line table that is cut short" : NULL;
        case WIRE_SECTION_EH_FRAME:
                if (!bytes_read(&data, &notification->raw_eh_frame_address, sizeof(uint64_t)))
                        return "unwind data without its address";
                notification->raw_eh_frame = data;
                return NULL;
        case WIRE_SECTION_STATISTICS:
                bytes_take(&data, min_u64(data.size, STATISTICS_SIZE_MAX),
                           &notification->function.statistics);
                return NULL;
        default:
                return NULL;
        }
}

static const char *parse_load(struct bytes body, struct notification *notification)
{
        struct function *function = &notification->function;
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

                const char *cause = parse_section(section.type, data, notification);
                if (cause)
                        return cause;
        }

        return notification_check_load(notification);
}

static const char *parse_body(struct bytes body, struct notification *notification)
{
        switch (notification->type) {
        case WIRE_RECORD_LOAD:
                return parse_load(body, notification);
        case WIRE_RECORD_MOVE:
                return bytes_read(&body, &notification->target, sizeof(notification->target))
                               ? NULL
                               : "a move without a target";
        case WIRE_RECORD_PATCH:
                notification->function.code = body;
                return check_code(&notification->function);
        case WIRE_RECORD_TIMERS:
                notification->timers = body;
                return timer_table_check(&notification->timers);
        default:
                return NULL;
        }
}

int notification_parse(struct bytes record, struct notification *ret_notification,
                       const char **ret_cause)
{
        struct wire_record header;
        size_t size = record.size;

        if (!bytes_read(&record, &header, sizeof(header)) || header.size != size) {
                *ret_cause = "a size that does not match";
                return -EBADMSG;
        }
        if (header.type < WIRE_RECORD_LOAD || header.type > WIRE_RECORD_TIMERS)
                return -EOPNOTSUPP;
        if (header.clock != WIRE_CLOCK_MONOTONIC && header.clock != WIRE_CLOCK_COUNTER) {
                *ret_cause = "an unknown clock";
                return -EBADMSG;
        }

        *ret_notification = (struct notification){
                .type = header.type,
                .clock = header.clock,
                .time = header.time,
                .function.address = header.address,
        };
        *ret_cause = parse_body(record, ret_notification);
        return *ret_cause ? -EBADMSG : 0;
}
