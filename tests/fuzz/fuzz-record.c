/* SPDX-License-Identifier: MIT */
/* A client's record. A load that is accepted reads back from the dump as it was sent. */
#include "base/cleanup.h"
#include "base/text.h"
#include "fuzz.h"
#include "server/notification.h"
#include "store/dumpwrite.h"

static void check_lines(const struct function *function)
{
        struct bytes rest = function->lines;
        uint64_t next = 0;

        for (struct line line; function_next_line(function, &rest, &line); next = line.offset + 1) {
                assert(line.offset >= next && line.offset <= function->code.size && *line.file);
                fuzz_assert_safe_text(line.file);
        }
        assert(rest.size == 0);
}

static void check_round_trip(const struct function *sent)
{
        CLEANUP(buffer_deinit) struct buffer dump = { 0 };
        struct function stored;

        dump_append_function(&dump, sent, &(struct dump_stamp){ .pid = 1 });
        assert(!dump.failed);
        assert(dump_read_function((struct bytes){ dump.data, dump.size }, &stored) == 0);
        assert(stored.address == sent->address && stored.code.size == sent->code.size);
        assert(memcmp(stored.code.data, sent->code.data, sent->code.size) == 0);
        assert(stored.name.size >= sent->name.size);
        fuzz_assert_safe_text((const char *)stored.name.data);
        check_lines(&stored);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        /* The record's size is put before the input, or hardly any mutation would be parsed. */
        uint32_t record_size = (uint32_t)(sizeof(record_size) + size);
        CLEANUP(freep) uint8_t *record = malloc(record_size);
        struct notification notification;
        const char *cause = NULL;

        memcpy(mempcpy(record, &record_size, sizeof(record_size)), data, size);
        int r = notification_parse((struct bytes){ record, record_size }, &notification, &cause);
        assert(r == 0 || r == -EOPNOTSUPP || (r == -EBADMSG && cause));
        if (r < 0)
                return 0;

        fuzz_touch(notification.function.code);
        fuzz_touch(notification.raw_eh_frame);
        fuzz_touch(notification.timers);
        if (notification.type == WIRE_RECORD_LOAD)
                check_round_trip(&notification.function);
        return 0;
}
