/* SPDX-License-Identifier: MIT */
#include "base/cleanup.h"
#include "store/dumpwrite.h"
#include "store/foreign.h"
#include "unit.h"

#define N_FUNCTIONS 12
#define CODE_MAX 300
#define ROUNDS 2000

static const struct dump_header header = { .magic = DUMP_MAGIC };

struct sample {
        struct buffer file;
        size_t starts[N_FUNCTIONS + 1];
        uint8_t code[N_FUNCTIONS][CODE_MAX];
        size_t sizes[N_FUNCTIONS];
};

static void sample_deinit(struct sample *sample)
{
        buffer_deinit(&sample->file);
}

static void sample_init(struct sample *sample)
{
        static const struct {
                struct dump_line line;
                char file[8];
        } entry = { { .line = 7 }, "some.js" };

        for (size_t i = 0; i < N_FUNCTIONS; i++) {
                sample->sizes[i] = 1 + random_below(CODE_MAX);
                /* Zeros and small numbers are what a record's header is made of. */
                for (size_t j = 0; j < sample->sizes[i]; j++)
                        sample->code[i][j] = random_below(2) ? 0 : (uint8_t)random_below(80);

                struct function function = {
                        .address = 0x7f0000001000 * (i + 1),
                        .name = { (const uint8_t *)"name", 4 },
                        .code = { sample->code[i], sample->sizes[i] },
                        .lines = { (const uint8_t *)&entry, random_below(2) * sizeof(entry) },
                };
                dump_append_function(&sample->file, &function,
                                     &(struct dump_stamp){ 4242, 5 * NS_PER_S + i, i, false });
                sample->starts[i + 1] = sample->file.size;
        }
}

/* Reads as a follower does, while the file grows by `step` at most. Returns a bit per function. */
static unsigned read_all(const struct sample *sample, struct bytes file, size_t step,
                         unsigned *ret_damage)
{
        size_t offset = 0, written = 0;
        unsigned found = 0;

        for (*ret_damage = 0; offset < file.size;) {
                struct bytes rest = { file.data + offset, written - offset };
                struct foreign_item item;
                enum foreign_kind kind = foreign_take(&header, &rest, written == file.size, &item);

                if (kind == FOREIGN_PARTIAL) {
                        assert_true(written < file.size && item.wanted > rest.size);
                        written = min_u64(written + 1 + random_below(step), file.size);
                        continue;
                }
                assert_true(written - rest.size > offset);
                offset = written - rest.size;
                *ret_damage += kind == FOREIGN_DAMAGE;

                if (kind == FOREIGN_FUNCTION && item.index < N_FUNCTIONS &&
                    item.function.code.size == sample->sizes[item.index] &&
                    !memcmp(item.function.code.data, sample->code[item.index],
                            item.function.code.size))
                        found |= 1U << item.index;
        }
        return found;
}

#define ALL ((1U << N_FUNCTIONS) - 1)
#define AT_ONCE (UINT64_C(1) << 40)

static void test_growing_file_loses_nothing(void **state)
{
        srand48(1);
        for (unsigned round = 0, damage; round < ROUNDS; round++) {
                CLEANUP(sample_deinit) struct sample sample = { 0 };

                sample_init(&sample);
                struct bytes file = { sample.file.data, sample.file.size };
                assert_int_equal(read_all(&sample, file, 1 + round % 500, &damage), ALL);
                assert_int_equal(damage, 0);
        }
}

static void test_cut_file_keeps_what_is_whole(void **state)
{
        CLEANUP(sample_deinit) struct sample sample = { 0 };
        unsigned n_whole = 0, damage;

        srand48(2);
        sample_init(&sample);
        for (size_t size = 1; size <= sample.file.size; size++) {
                struct bytes file = { sample.file.data, size };

                n_whole += size == sample.starts[n_whole + 1];
                assert_int_equal(read_all(&sample, file, AT_ONCE, &damage), (1U << n_whole) - 1);
                assert_int_equal(damage > 0, size != sample.starts[n_whole]);
        }
}

/* Whether the records after a tear fill its gap exactly, which no reader can notice. */
static bool fills_gap(struct bytes after, size_t gap)
{
        struct bytes rest = after, body;

        for (struct dump_record record; dump_take_record(&rest, &record, &body);)
                if (after.size - rest.size == gap)
                        return true;
        return false;
}

static void test_tear_costs_one_function(void **state)
{
        srand48(3);
        for (unsigned round = 0, damage; round < ROUNDS; round++) {
                CLEANUP(sample_deinit) struct sample sample = { 0 };
                CLEANUP(buffer_deinit) struct buffer torn = { 0 };
                size_t victim = random_below(N_FUNCTIONS);

                sample_init(&sample);
                size_t end = sample.starts[victim + 1];
                size_t gap = 1 + random_below(sample.sizes[victim] + sizeof(struct dump_load));
                struct bytes after = { sample.file.data + end, sample.file.size - end };
                if (fills_gap(after, gap))
                        continue;

                buffer_append(&torn, sample.file.data, end - gap);
                buffer_append(&torn, after.data, after.size);
                assert_int_equal(
                        read_all(&sample, (struct bytes){ torn.data, torn.size }, AT_ONCE, &damage),
                        ALL & ~(1U << victim));
                assert_true(damage > 0);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_growing_file_loses_nothing),
                cmocka_unit_test(test_cut_file_keeps_what_is_whole),
                cmocka_unit_test(test_tear_costs_one_function),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
