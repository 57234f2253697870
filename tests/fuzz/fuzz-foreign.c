/* SPDX-License-Identifier: MIT */
/* Another writer's jitdump, as verify checks it and as a follower reads it while it grows. */
#include "ctl/files/verify-dump.h"
#include "fuzz.h"
#include "store/v8lines.h"

static void follow(const struct dump_header *header, struct bytes *rest, bool final)
{
        for (;;) {
                size_t before = rest->size;
                struct foreign_item item;
                enum foreign_kind kind = foreign_take(header, rest, final, &item);

                if (kind == FOREIGN_PARTIAL) {
                        assert(rest->size == before && item.wanted > before);
                        assert(!final || before == 0);
                        return;
                }
                assert(rest->size < before);
                if (kind != FOREIGN_FUNCTION)
                        continue;

                CLEANUP(buffer_deinit) struct buffer lines = { 0 };
                v8_mend_lines(&item, &lines);
                fuzz_touch(item.function.name);
                fuzz_touch(item.function.code);
                fuzz_touch(item.function.lines);
                fuzz_touch(item.raw_eh_frame);
        }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(verification_deinit) struct verification verification = { 0 };
        struct bytes rest = { data, size };
        struct dump_header header;

        verify_dump(rest, &verification);
        for (size_t i = 0; i < verification.flaws.n_reports; i++)
                assert(verification.flaws.reports[i].offset <= size);

        if (dump_take_header(&rest, &header) == 0) {
                follow(&header, &rest, false);
                follow(&header, &rest, true);
        }
        return 0;
}
