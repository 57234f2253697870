/* SPDX-License-Identifier: MIT */
#include "store/dumpfile.h"

#include <errno.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are read in place");

int dump_take_header(struct bytes *file, struct dump_header *ret_header)
{
        struct bytes rest = *file;

        if (!bytes_read(&rest, ret_header, sizeof(*ret_header)) ||
            ret_header->magic != DUMP_MAGIC || ret_header->size < sizeof(*ret_header) ||
            !bytes_skip(file, ret_header->size))
                return -EBADMSG;
        return 0;
}

bool dump_take_record(struct bytes *file, struct dump_record *ret_record, struct bytes *ret_body)
{
        struct bytes rest = *file;

        if (!bytes_read(&rest, ret_record, sizeof(*ret_record)) ||
            ret_record->size < sizeof(*ret_record) ||
            !bytes_take(&rest, ret_record->size - sizeof(*ret_record), ret_body))
                return false;
        *file = rest;
        return true;
}

bool dump_parse_load(struct bytes body, struct function *function)
{
        struct dump_load load;

        if (!bytes_read(&body, &load, sizeof(load)) || !bytes_take_string(&body, &function->name) ||
            load.code_size > body.size)
                return false;

        /* As perf does, take the code from the end of the record. */
        bytes_skip(&body, body.size - load.code_size);
        function->address = load.address;
        function->code = body;
        return true;
}

/* Some writers pad the record, so the count decides where the lines end. */
struct bytes dump_parse_lines(struct bytes body)
{
        struct dump_debug_info info;
        struct bytes file;

        if (!bytes_read(&body, &info, sizeof(info)))
                return (struct bytes){ 0 };

        struct bytes lines = { .data = body.data };
        for (uint64_t i = 0; i < info.n_lines; i++) {
                if (!bytes_skip(&body, sizeof(struct dump_line)) ||
                    !bytes_take_string(&body, &file))
                        break;
                lines.size = (size_t)(body.data - lines.data);
        }
        return lines;
}

int dump_read_function(struct bytes records, struct function *ret_function)
{
        struct function function = { 0 };
        struct dump_record record;
        struct bytes body;

        while (dump_take_record(&records, &record, &body)) {
                if (record.type == DUMP_DEBUG_INFO)
                        function.lines = dump_parse_lines(body);
                if (record.type != DUMP_LOAD)
                        continue;
                if (!dump_parse_load(body, &function))
                        break;

                function.lines_base = function.address;
                function.dump_time = record.time;
                *ret_function = function;
                return 0;
        }
        return -EBADMSG;
}
