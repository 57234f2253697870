/* SPDX-License-Identifier: MIT */
/* Recordings that the reader must refuse, and the causes that it gives. */
#include "recordings.h"

static void test_every_cut_is_refused(void **state)
{
        BUFFER data = {};
        BUFFER output = {};

        add_trace(&data, 24);
        struct plan plan = { .data = view(&data),
                             .features = { { FEATURE_AUXTRACE, WORDS(1, DATA_OFFSET, 48) } } };
        BUFFER file = build(plan);
        plan.pipe = true;
        BUFFER piped = build(plan);

        for (size_t size = 8; size < file.size; size++) {
                CLEANUP(freep) char *text = text_format("cut short at offset %zu:", size);

                assert_refused((struct bytes){ file.data, size }, text);
        }

        /* A pipe has no stated length, so a cut after its attribute or feature cannot be seen. */
        size_t n_accepted = 0;
        for (size_t size = 0; size < piped.size; size++)
                n_accepted += rewrite((struct bytes){ piped.data, size }, NULL, &output) == 0;
        assert_int_equal(n_accepted, 2);
}

static void assert_plan_refused(struct plan plan, const char *text)
{
        BUFFER file = build(plan);

        assert_refused(view(&file), text);
}

static void test_refusals_name_the_cause(void **state)
{
        struct bytes round = WORDS(PAIR(RECORD_FINISHED_ROUND, 8 << 16));
        CLEANUP(freep) char *place = text_format("offset %zu: a record claims 0", DATA_OFFSET + 8);
        BUFFER half = {};

        assert_refused((struct bytes){}, "it is empty");
        assert_refused(WORDS(1, 2, 3), "not a perf recording");
        assert_refused(WORDS(__builtin_bswap64(FORMAT_MAGIC), 0), "big-endian");
        assert_plan_refused((struct plan){}, "still running or was killed");
        assert_plan_refused((struct plan){ .data = WORDS(PAIR(68, 8 << 16), 0) }, place);
        assert_plan_refused((struct plan){ .data = WORDS(PAIR(68, 16 << 16)) }, "past the end");
        assert_plan_refused((struct plan){ .data = WORDS(PAIR(RECORD_COMPRESSED, 16 << 16), 1) },
                            "cannot be unpacked");
        assert_plan_refused(
                (struct plan){ .data = round, .features = { { FEATURE_DIR_FORMAT, WORDS(1) } } },
                "--threads");
        assert_plan_refused((struct plan){ .data = round,
                                           .features = { { FEATURE_AUXTRACE, WORDS(1, 5, 48) } } },
                            "points to offset 5");

        add_compressed(&half, RECORD_COMPRESSED2, WORDS(PAIR(PERF_RECORD_SAMPLE, 32 << 16)), 100);
        assert_plan_refused((struct plan){ .data = view(&half) }, "ends within a record");
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_every_cut_is_refused),
                cmocka_unit_test(test_refusals_name_the_cause),
        };

        srand48(1);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
