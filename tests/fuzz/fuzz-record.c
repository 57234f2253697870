/* SPDX-License-Identifier: MIT */
/* A client's record. A load that is accepted reads back from the dump as it was sent. */
#include "base/cleanup.h"
#include "base/text.h"
#include "fuzz.h"
#include "server/intake/record.h"
#include "store/dumpwrite.h"
#include "store/inlines.h"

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

static void check_inlines(const struct function *function)
{
        CLEANUP(inlines_deinit) struct inlines inlines = { 0 };

        assert(inlines_init(&inlines, function) == 0);
        for (size_t i = 0; i < inlines.n_ranges; i++) {
                const struct inline_range *range = &inlines.ranges[i];

                assert(range->end <= function->code.size);
                assert(inlines_find(&inlines, range->start) == range->call);
                for (uint32_t call = range->call; call != 0; call = inlines.calls[call].caller)
                        assert(inlines.strings[inlines.calls[call].name] &&
                               inlines.strings[inlines.calls[call].file]);
        }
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
        check_inlines(sent);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        /* The record's size is put before the input, or hardly any mutation would be parsed. */
        uint32_t record_size = (uint32_t)(sizeof(record_size) + size);
        CLEANUP(freep) uint8_t *bytes = malloc(record_size);
        struct record record;
        const char *cause = NULL;

        memcpy(mempcpy(bytes, &record_size, sizeof(record_size)), data, size);
        int r = record_parse((struct bytes){ bytes, record_size }, &record, &cause);
        assert(r == 0 || r == -EOPNOTSUPP || (r == -EBADMSG && cause));
        if (r < 0)
                return 0;

        fuzz_touch(record.function.code);
        fuzz_touch(record.function.overhang);
        fuzz_touch(record.raw_eh_frame);
        fuzz_touch(record.timers);
        if (record.type == WIRE_RECORD_LOAD)
                check_round_trip(&record.function);
        return 0;
}
