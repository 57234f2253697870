/* SPDX-License-Identifier: MIT */
/* What the reader makes of samples, other records and feature sections. */
#include "recordings.h"

static struct recording *open_plan(struct plan plan)
{
        BUFFER file = build(plan);
        struct recording *recording;

        assert_int_equal(open_bytes(view(&file), &recording), 0);
        return recording;
}

/* Skips the records that describe a recording in pipe mode. */
static struct event next(struct recording *recording, enum event_kind kind)
{
        struct event event;

        do
                assert_int_equal(recording_next(recording, &event), 1);
        while (event.raw.data[0] >= RECORD_FIRST_OF_TOOL);
        assert_int_equal(event.kind, kind);
        return event;
}

static void test_every_field_of_a_sample(void **state)
{
        const struct perf_event_attr attr = {
                .sample_type = ((PERF_SAMPLE_STACK_USER << 1) - 1) | PERF_SAMPLE_IDENTIFIER,
                .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_ID |
                               FORMAT_READ_LOST,
                .branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX | FORMAT_BRANCH_COUNTERS,
                .sample_regs_user = 0x101,
        };
        BUFFER body = {};
        BUFFER data = {};

        add(&body, WORDS(FIRST_ID, 0x1000, TASK, 55, 9, FIRST_ID, 9, 9, 9));
        add(&body, WORDS(2, 9, 9, 9, 9, 9, 9, 9));                  /* counts */
        add(&body, WORDS(2, PERF_CONTEXT_USER, 0x2000));            /* chain */
        add(&body, WORDS(PAIR(12, 9), 9));                          /* raw */
        add(&body, WORDS(1, 9, 0x3000, 0x4000, 1, 9));              /* branches */
        add(&body, WORDS(PERF_SAMPLE_REGS_ABI_64, 0x5000, 0x6000)); /* registers */
        add(&body, WORDS(16, 0x7000, 9, 8));                        /* stack */
        add_record(&data, PERF_RECORD_SAMPLE, USER, view(&body));
        add_record(&data, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_GUEST_USER, view(&body));

        RECORDING recording = open_plan((struct plan){ .attrs = { attr }, .data = view(&data) });
        struct event event = next(recording, EVENT_SAMPLE);
        assert_bytes(WORDS(event.pid, event.time, event.sample.ip), WORDS(7, 55, 0x1000));
        assert_true(event.sample.in_user);
        assert_bytes(event.sample.chain, WORDS(PERF_CONTEXT_USER, 0x2000));
        assert_bytes(event.sample.branches, WORDS(0x3000, 0x4000, 1));
        assert_bytes(event.sample.registers, WORDS(0x5000, 0x6000));
        assert_bytes(event.sample.stack, WORDS(0x7000));
        assert_false(next(recording, EVENT_SAMPLE).sample.in_user);

        while (body.size-- > 0) {
                data.size = 0;
                add_record(&data, PERF_RECORD_SAMPLE, USER, view(&body));
                BUFFER file = build((struct plan){ .attrs = { attr }, .data = view(&data) });
                assert_refused(view(&file), "too short for its fields");
        }
}

static void test_branch_counters_of_a_group(void **state)
{
        const uint64_t type = PERF_SAMPLE_ID | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_STACK_USER;
        BUFFER data = {};

        add_record(&data, PERF_RECORD_SAMPLE, USER, WORDS(FIRST_ID, 1, 2, 3, 4, 0, 8, 0x7000, 8));
        RECORDING recording = open_plan((struct plan){
                .attrs = { { .sample_type = type },
                           { .sample_type = type, .branch_sample_type = FORMAT_BRANCH_COUNTERS } },
                .data = view(&data),
                .features = { { FEATURE_GROUP_DESC, WORDS(PAIR(1, 8), 'g', PAIR(0, 2)) } } });
        assert_bytes(next(recording, EVENT_SAMPLE).sample.stack, WORDS(0x7000));
}

static void test_events_are_told_apart(void **state)
{
        const uint64_t type = BASIC | PERF_SAMPLE_ID | PERF_SAMPLE_CPU;
        BUFFER data = {};

        add_record(&data, PERF_RECORD_SAMPLE, USER, WORDS(1, TASK, 50, FIRST_ID, 3));
        add_record(&data, PERF_RECORD_SAMPLE, USER, WORDS(1, TASK, 51, FIRST_ID + 1, 3, 1, 0x20));
        add_record(&data, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC,
                   WORDS(TASK, 'x', TASK, 52, FIRST_ID + 1, 3));
        add_record(&data, PERF_RECORD_SAMPLE, USER, WORDS(1, TASK, 53, FIRST_ID + 2, 3));

        for (int pipe = 0; pipe <= 1; pipe++) {
                RECORDING recording = open_plan(
                        (struct plan){ .pipe = pipe,
                                       .attrs = { { .sample_type = type },
                                                  { .sample_type = type | PERF_SAMPLE_CALLCHAIN } },
                                       .data = view(&data) });
                struct event event;

                assert_int_equal(next(recording, EVENT_SAMPLE).sample.chain.size, 0);
                assert_bytes(next(recording, EVENT_SAMPLE).sample.chain, WORDS(0x20));
                assert_int_equal(next(recording, EVENT_EXEC).time, 52);
                assert_int_equal(recording_next(recording, &event), -EBADMSG);
                assert_non_null(strstr(error.message, "the id 102"));
        }
}

static void test_kinds_of_record(void **state)
{
        BUFFER data = {};

        add_record(&data, PERF_RECORD_FORK, 0, WORDS(PAIR(9, 7), PAIR(9, 8), 5, TASK, 5));
        add_record(&data, PERF_RECORD_FORK, 0, WORDS(PAIR(7, 7), PAIR(9, 8), 5, TASK, 5));
        add_record(&data, PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC,
                   WORDS(PAIR(9, 7), PAIR(9, 8), 0, 0, 0));
        add_record(&data, PERF_RECORD_MMAP, USER, WORDS(TASK, 0x1000, 16, 0, '/', 0, 0));
        add_record(&data, PERF_RECORD_MMAP2, USER,
                   WORDS(TASK, 0x1000, 16, 0, 0, 0, 0, PROT_READ, '/', TASK, 6));
        add_record(&data, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL,
                   WORDS(1, TASK, 7, 4, PERF_CONTEXT_KERNEL, 1, FORMAT_CONTEXT_USER_DEFERRED, 99));
        add_record(&data, RECORD_CALLCHAIN_DEFERRED, USER, WORDS(99, 1, 0x1000, TASK, 8));

        RECORDING recording = open_plan(
                (struct plan){ .attrs = { { .sample_type = BASIC | PERF_SAMPLE_CALLCHAIN } },
                               .data = view(&data) });
        struct event event = next(recording, EVENT_FORK);
        assert_bytes(WORDS(event.pid, event.parent_pid), WORDS(9, 7));
        next(recording, EVENT_OTHER);
        next(recording, EVENT_OTHER);
        event = next(recording, EVENT_MAPPING);
        assert_bytes(WORDS(event.pid, event.mapping.address), WORDS(7, 0x1000));
        assert_string_equal(event.mapping.path, "/");
        assert_true(event.mapping.executable);
        event = next(recording, EVENT_MAPPING);
        assert_bytes(WORDS(event.time, event.mapping.executable), WORDS(6, false));
        assert_bytes(next(recording, EVENT_SAMPLE).sample.chain, WORDS(PERF_CONTEXT_KERNEL, 1));
        event = next(recording, EVENT_SAMPLE);
        assert_bytes(WORDS(event.pid, event.time, event.sample.in_user), WORDS(7, 8, false));
        assert_bytes(event.sample.chain, WORDS(PERF_CONTEXT_USER, 0x1000));
}

static void test_facts(void **state)
{
        BUFFER data = {};

        add_record(&data, RECORD_TIME_CONV, 0, WORDS(31, 1000, 77, 5, 0xffff, 0x0101));
        add_trace(&data, 8);
        for (int pipe = 0; pipe <= 1; pipe++) {
                RECORDING recording = open_plan((struct plan){
                        .pipe = pipe,
                        .attrs = { { .use_clockid = true, .clockid = 4 } },
                        .data = view(&data),
                        .features = { { FEATURE_HOSTNAME, WORDS(PAIR(4, 'h')) },
                                      { FEATURE_CLOCK_DATA, WORDS(PAIR(1, 4), 2000, 300) } } });
                const struct recording_info *facts = &recording->header.info;

                for (struct event event; recording_next(recording, &event) > 0;)
                        continue;
                assert_true(facts->timed && facts->has_conversion && facts->has_trace);
                assert_memory_equal(&facts->conversion, WORDS(31, 1000, 77, 5, 0xffff).data, 40);
                assert_bytes(
                        WORDS(facts->clock_id, facts->reference_realtime, facts->reference_time),
                        WORDS(4, 2000, 300));
                assert_string_equal(facts->host, "h");
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_every_field_of_a_sample),
                cmocka_unit_test(test_branch_counters_of_a_group),
                cmocka_unit_test(test_events_are_told_apart),
                cmocka_unit_test(test_kinds_of_record),
                cmocka_unit_test(test_facts),
        };

        srand48(1);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
