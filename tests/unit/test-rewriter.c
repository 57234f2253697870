/* SPDX-License-Identifier: MIT */
/* What the rewriter changes, and what it passes on. */
#include "recordings.h"

static void assert_rewritten(struct plan from, const struct added_mapping *mapping, struct plan to)
{
        BUFFER input = build(from);
        BUFFER expected = build(to);
        BUFFER output = {};

        assert_int_equal(rewrite(view(&input), mapping, &output), 0);
        assert_bytes(view(&output), view(&expected));
}

static void test_compressed_records_come_out_plain(void **state)
{
        static const size_t pieces[] = { 13, 65000 };
        const struct feature unknown = { UNKNOWN_FEATURE, WORDS(1, 2) };
        BUFFER plain = {};

        /* Several times the reader's windows, in records that zstd's blocks cut through. */
        for (uint64_t i = 0; i < 30000; i++)
                add_record(&plain, PERF_RECORD_SAMPLE, USER, WORDS(i % 7, TASK, i, 0));

        for (unsigned variant = 0; variant < 8; variant++) {
                BUFFER data = {};
                bool pipe = variant & 1;

                add_compressed(&data, variant & 2 ? RECORD_COMPRESSED2 : RECORD_COMPRESSED,
                               view(&plain), pieces[variant / 4]);
                assert_rewritten(
                        (struct plan){ pipe, .data = view(&data),
                                       .features = { { FEATURE_COMPRESSED, WORDS(1) }, unknown } },
                        NULL, (struct plan){ pipe, .data = view(&plain), .features = { unknown } });
        }
}

static const struct added_mapping added = {
        7, 60, 0x1000, 16, 0x80, "/a", .build_id = (const uint8_t[BUILD_ID_SIZE]){ 0xbb },
};

static void add_added_mapping(struct buffer *data)
{
        add_record(data, PERF_RECORD_MMAP2, USER | PERF_RECORD_MISC_MMAP_BUILD_ID,
                   WORDS(PAIR(7, 7), 0x1000, 16, 0x80, PAIR(20, 0xbb), 0, 0,
                         PAIR(PROT_READ | PROT_EXEC, MAP_PRIVATE), '/' | 'a' << 8, PAIR(7, 7), 60));
}

static void test_traces_and_the_unknown_pass_through(void **state)
{
        const struct feature unknown = { UNKNOWN_FEATURE, { (const uint8_t *)"odd", 3 } };
        BUFFER before = {};
        BUFFER after = {};

        add_record(&before, 63, 0, WORDS(1));
        add_record(&before, 1000, 5, WORDS(1, 2));
        add_record(&before, RECORD_TRACING_DATA, 0, WORDS(8));
        add(&before, WORDS(0));
        uint64_t first = DATA_OFFSET + before.size;
        add_trace(&before, 600000);
        uint64_t second = DATA_OFFSET + before.size;
        add_trace(&before, 24);
        add_record(&before, PERF_RECORD_SAMPLE, USER, WORDS(1, TASK, 2));

        add_added_mapping(&after);
        uint64_t shift = after.size;
        add(&after, view(&before));

        struct feature index = { FEATURE_AUXTRACE, WORDS(2, first, 48, second, 48) };
        struct feature moved = { FEATURE_AUXTRACE,
                                 WORDS(2, first + shift, 48, second + shift, 48) };
        assert_rewritten((struct plan){ .data = view(&before), .features = { index, unknown } },
                         &added,
                         (struct plan){ .data = view(&after), .features = { moved, unknown } });
        assert_rewritten((struct plan){ true, .data = view(&before), .features = { unknown } },
                         &added,
                         (struct plan){ true, .data = view(&after), .features = { unknown } });
}

static void add_build_id(struct buffer *table, uint8_t first_byte, const char path[2])
{
        add_record(table, 0, USER | BUILD_ID_ENTRY_HAS_SIZE,
                   WORDS(PAIR(UINT32_MAX, first_byte), 0, 0, PAIR(20, path[0] | path[1] << 8)));
}

static void test_build_id_table_agrees(void **state)
{
        BUFFER stale = {};
        BUFFER right = {};
        BUFFER data = {};

        add_build_id(&stale, 0x11, "/a");
        add_build_id(&stale, 0x22, "/b");
        add_build_id(&right, 0x22, "/b");
        add_build_id(&right, 0xbb, "/a");
        add_added_mapping(&data);
        add(&data, WORDS(PAIR(RECORD_FINISHED_ROUND, 8 << 16)));
        assert_rewritten((struct plan){ .data = { data.data + data.size - 8, 8 },
                                        .features = { { FEATURE_BUILD_ID, view(&stale) } } },
                         &added,
                         (struct plan){ .data = view(&data),
                                        .features = { { FEATURE_BUILD_ID, view(&right) } } });
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_compressed_records_come_out_plain),
                cmocka_unit_test(test_traces_and_the_unknown_pass_through),
                cmocka_unit_test(test_build_id_table_agrees),
        };

        srand48(1);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
