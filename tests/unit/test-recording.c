/* SPDX-License-Identifier: MIT */
/* The reader and the rewriter, on recordings that only special hardware or a newer perf makes. */
#include <sys/mman.h>
#include <zstd.h>

#include "base/io.h"
#include "base/text.h"
#include "perfdata/format.h"
#include "perfdata/rewriter.h"
#include "unit.h"

#define BUFFER CLEANUP(buffer_deinit) struct buffer
#define RECORDING CLEANUP(recording_freep) struct recording *
#define WORDS(...)                                                                                 \
        ((struct bytes){ (const uint8_t *)(const uint64_t[]){ __VA_ARGS__ },                       \
                         sizeof((const uint64_t[]){ __VA_ARGS__ }) })
#define PAIR(low, high) ((uint64_t)(high) << 32 | (low))

#define USER PERF_RECORD_MISC_USER
#define BASIC (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define TASK PAIR(7, 8)
#define FIRST_ID 100
#define UNKNOWN_FEATURE 200

struct feature {
        unsigned number;
        struct bytes content;
};

/* The events get the ids from FIRST_ID on. Without any there is one, of BASIC samples. */
struct plan {
        bool pipe;
        struct perf_event_attr attrs[2];
        struct bytes data;
        struct feature features[4];
};

/* Where the data of a file with one event begins. */
#define DATA_OFFSET (sizeof(struct file_header) + 8 + sizeof(struct perf_event_attr) + 16)

static struct fault fault;

static struct bytes view(const struct buffer *buffer)
{
        return (struct bytes){ buffer->data, buffer->size };
}

static void add(struct buffer *buffer, struct bytes bytes)
{
        buffer_append(buffer, bytes.data, bytes.size);
}

static void add_header(struct buffer *buffer, uint32_t type, uint16_t misc, size_t body_size)
{
        struct perf_event_header header = { type, misc, sizeof(header) + body_size };

        buffer_append(buffer, &header, sizeof(header));
}

static void add_record(struct buffer *buffer, uint32_t type, uint16_t misc, struct bytes body)
{
        add_header(buffer, type, misc, body.size);
        add(buffer, body);
}

static void add_trace(struct buffer *buffer, size_t size)
{
        add_record(buffer, RECORD_AUXTRACE, 0, WORDS(size, 0, 0, 0, 0));
        for (size_t i = 0; i < size; i++)
                buffer_append(buffer, &(uint8_t){ random_below(256) }, 1);
}

static struct buffer build(struct plan plan)
{
        size_t n_attrs = plan.attrs[1].sample_type ? 2 : 1, n_features = 0;
        struct file_header header = { FORMAT_MAGIC, sizeof(header),
                                      .attr_size = sizeof(plan.attrs[0]) + 16 };
        struct buffer file = {};

        plan.attrs[0].sample_type = plan.attrs[0].sample_type ?: BASIC;
        for (size_t i = 0; i < n_attrs; i++) {
                plan.attrs[i].size = sizeof(plan.attrs[i]);
                plan.attrs[i].sample_id_all = true;
        }
        while (plan.features[n_features].number)
                n_features++;

        if (plan.pipe) {
                add(&file, WORDS(FORMAT_MAGIC, FORMAT_PIPE_HEADER_SIZE));
                for (size_t i = 0; i < n_attrs; i++) {
                        add_header(&file, RECORD_ATTR, 0, sizeof(plan.attrs[i]) + 8);
                        buffer_append(&file, &plan.attrs[i], sizeof(plan.attrs[i]));
                        add(&file, WORDS(FIRST_ID + i));
                }
                for (size_t i = 0; i < n_features; i++) {
                        add_header(&file, RECORD_FEATURE, 0, 8 + plan.features[i].content.size);
                        add(&file, WORDS(plan.features[i].number));
                        add(&file, plan.features[i].content);
                }
                add(&file, plan.data);
                return file;
        }

        buffer_extend(&file, sizeof(header));
        for (size_t i = 0; i < n_attrs; i++)
                add(&file, WORDS(FIRST_ID + i));
        header.attrs = (struct file_section){ file.size, n_attrs * header.attr_size };
        for (size_t i = 0; i < n_attrs; i++) {
                buffer_append(&file, &plan.attrs[i], sizeof(plan.attrs[i]));
                add(&file, WORDS(sizeof(header) + 8 * i, 8));
        }
        header.data = (struct file_section){ file.size, plan.data.size };
        add(&file, plan.data);

        for (size_t i = 0, offset = file.size + 16 * n_features; i < n_features; i++) {
                struct feature feature = plan.features[i];

                header.features[feature.number / 64] |= UINT64_C(1) << feature.number % 64;
                add(&file, WORDS(offset, feature.content.size));
                offset += feature.content.size;
        }
        for (size_t i = 0; i < n_features; i++)
                add(&file, plan.features[i].content);
        buffer_set(&file, 0, &header, sizeof(header));
        return file;
}

static int open_bytes(struct bytes file, struct recording **ret_recording)
{
        CLEANUP(closep) int fd = memfd_create("recording", MFD_CLOEXEC);
        CLEANUP(freep) char *path = text_format("/proc/self/fd/%d", fd);

        assert_int_equal(io_write_at(fd, file.data, file.size, 0), 0);
        return recording_open(path, P_tmpdir, &fault, ret_recording);
}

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

/* Reads the file through, and then writes it again with `mapping`, if any, at its start. */
static int rewrite(struct bytes file, const struct added_mapping *mapping, struct buffer *output)
{
        CLEANUP(closep) int fd = memfd_create("output", MFD_CLOEXEC);
        RECORDING recording = NULL;
        CLEANUP(rewriter_freep) struct rewriter *rewriter = NULL;
        struct event event;

        int r = open_bytes(file, &recording);
        while (r >= 0 && (r = recording_next(recording, &event)) > 0)
                continue;
        if (r < 0)
                return r;

        recording_rewind(recording);
        assert_int_equal(rewriter_new(recording, fd, &rewriter), 0);
        if (mapping)
                assert_int_equal(rewriter_add_mapping(rewriter, mapping), 0);
        while (recording_next(recording, &event) > 0)
                assert_int_equal(rewriter_copy(rewriter, &event), 0);
        assert_int_equal(rewriter_finish(rewriter), 0);

        size_t size = lseek(fd, 0, SEEK_END);
        output->size = 0;
        return io_read_at(fd, buffer_extend(output, size), size, 0);
}

static void assert_bytes(struct bytes actual, struct bytes expected)
{
        assert_int_equal(actual.size, expected.size);
        assert_memory_equal(actual.data, expected.data, expected.size);
}

static void assert_rewritten(struct plan from, const struct added_mapping *mapping, struct plan to)
{
        BUFFER input = build(from);
        BUFFER expected = build(to);
        BUFFER output = {};

        assert_int_equal(rewrite(view(&input), mapping, &output), 0);
        assert_bytes(view(&output), view(&expected));
}

static void assert_refused(struct bytes file, const char *text)
{
        BUFFER output = {};

        assert_true(rewrite(file, NULL, &output) < 0);
        if (!strstr(fault.text, text))
                fail_msg("\"%s\" lacks \"%s\"", fault.text, text);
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
                assert_non_null(strstr(fault.text, "the id 102"));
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
                const struct recording_facts *facts = recording_facts(recording);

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

static void add_compressed(struct buffer *data, uint32_t type, struct bytes plain, size_t piece)
{
        size_t room = ZSTD_compressBound(plain.size);
        CLEANUP(freep) uint8_t *packed = malloc(room);
        struct bytes rest = { packed, ZSTD_compress(packed, room, plain.data, plain.size, 1) };

        for (struct bytes part; rest.size && bytes_take(&rest, min_u64(piece, rest.size), &part);) {
                if (type == RECORD_COMPRESSED) {
                        add_record(data, type, 0, part);
                        continue;
                }
                add_header(data, type, 0, 8 + align_up(part.size, 8));
                add(data, WORDS(part.size));
                add(data, part);
                buffer_pad(data, 8);
        }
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
        7, 60, 0x1000, 16, 0x80, "/a", (const uint8_t[BUILD_ID_SIZE]){ 0xbb },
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
                cmocka_unit_test(test_every_field_of_a_sample),
                cmocka_unit_test(test_branch_counters_of_a_group),
                cmocka_unit_test(test_events_are_told_apart),
                cmocka_unit_test(test_kinds_of_record),
                cmocka_unit_test(test_facts),
                cmocka_unit_test(test_compressed_records_come_out_plain),
                cmocka_unit_test(test_traces_and_the_unknown_pass_through),
                cmocka_unit_test(test_build_id_table_agrees),
                cmocka_unit_test(test_every_cut_is_refused),
                cmocka_unit_test(test_refusals_name_the_cause),
        };

        srand48(1);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
