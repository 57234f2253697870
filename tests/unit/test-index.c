/* SPDX-License-Identifier: MIT */
#include "base/macro.h"
#include "model/index.h"
#include "unit.h"

#define SPACE 600
#define TIMES 200
#define EXTENTS 400

/* Versions and gaps alike, which never overlap in both address and time. */
struct sample {
        struct gap extents[EXTENTS];
        const struct version *versions[EXTENTS]; /* NULL for a gap */
        const struct gap *gaps[EXTENTS];
        size_t count;
};

static bool overlaps(const struct gap *extent, uint64_t address, uint64_t size)
{
        return extent->address <= address ? address - extent->address < extent->size
                                          : extent->address - address < size;
}

static bool fits(const struct sample *sample, const struct gap *extent)
{
        for (const struct gap *other = sample->extents; other < sample->extents + sample->count;
             other++)
                if (overlaps(other, extent->address, extent->size) && other->begin < extent->end &&
                    extent->begin < other->end)
                        return false;
        return true;
}

static void fill(struct sample *sample, struct timeline *timeline, uint64_t base)
{
        timeline->versions = calloc(EXTENTS, sizeof(struct version));
        timeline->gaps = calloc(EXTENTS, sizeof(struct gap));

        for (int i = 0; i < EXTENTS; i++) {
                struct gap extent = { .address = base + random_below(SPACE),
                                      .size = 1 + random_below(UINT64_C(1) << random_below(8)),
                                      .begin = random_below(TIMES) };

                extent.end = random_below(20) ? extent.begin + 1 + random_below(40) : TIME_NEVER;
                if (i == 0)
                        extent = (struct gap){ 0, UINT64_MAX, extent.begin,
                                               .end = extent.begin + 2 };
                if (!fits(sample, &extent))
                        continue;

                if (i % 4 == 0) {
                        sample->gaps[sample->count] = &timeline->gaps[timeline->n_gaps];
                        timeline->gaps[timeline->n_gaps++] = extent;
                } else {
                        sample->versions[sample->count] = &timeline->versions[timeline->n_versions];
                        timeline->versions[timeline->n_versions++] = (struct version){
                                .address = extent.address,
                                .size = (uint32_t)extent.size,
                                .begin = extent.begin,
                                .end = extent.end,
                        };
                }
                sample->extents[sample->count++] = extent;
        }
}

static void check_answer(const struct sample *sample, const struct index *index, uint64_t address,
                         uint64_t time)
{
        struct answer found = index_find(index, address, time), naive = { 0 };

        for (size_t i = 0; i < sample->count; i++) {
                const struct gap *extent = &sample->extents[i];
                const struct version *version = sample->versions[i];

                if (!overlaps(extent, address, 1))
                        continue;
                if (extent->begin <= time && time < extent->end) {
                        naive.version = version;
                        naive.gap = sample->gaps[i];
                }
                if (version && version->end <= time &&
                    (!naive.before || version->begin > naive.before->begin))
                        naive.before = version;
                if (version && version->begin > time &&
                    (!naive.after || version->begin < naive.after->begin))
                        naive.after = version;
        }
        assert_ptr_equal(found.version, naive.version);
        assert_ptr_equal(found.gap, naive.gap);
        assert_ptr_equal(found.before, naive.version ? NULL : naive.before);
        assert_ptr_equal(found.after, naive.version ? NULL : naive.after);
}

static void check_change(const struct sample *sample, const struct index *index, uint64_t address,
                         uint64_t from)
{
        uint64_t size = 1 + random_below(60), until = from + random_below(TIMES), naive = until;

        for (const struct gap *extent = sample->extents; extent < sample->extents + sample->count;
             extent++)
                if (overlaps(extent, address, size) && extent->end >= from)
                        naive = min_u64(naive, extent->begin >= from ? extent->begin : extent->end);
        assert_int_equal(index_next_change(index, address, size, from, until), naive);
}

static void test_against_a_search_of_all(void **state)
{
        static const uint64_t bases[] = { 0, 0x7fffffffff00, UINT64_MAX - 1000 };

        for (long seed = 0; seed < 30; seed++) {
                uint64_t base = bases[seed % 3], only = base + SPACE / 2;
                struct timeline timeline = { 0 };
                struct sample sample = { 0 };
                struct index index, narrow;

                srand48(seed);
                fill(&sample, &timeline, base);
                assert_int_equal(index_init(&index, &timeline, UINT64_MAX, 0, UINT64_MAX), 0);
                assert_int_equal(index_init(&narrow, &timeline, UINT64_MAX, only, only), 0);
                for (int i = 0; i < 10000; i++) {
                        uint64_t address = base + random_below(SPACE + 200);

                        check_answer(&sample, &index, address, random_below(TIMES));
                        check_change(&sample, &index, address, random_below(TIMES));
                }
                for (uint64_t time = 0; time < TIMES; time++)
                        check_answer(&sample, &narrow, only, time);
                index_deinit(&index);
                index_deinit(&narrow);
                timeline_deinit(&timeline);
        }
}

static void test_thumb_bit_is_no_part_of_the_address(void **state)
{
        struct version version = { .address = 0x1001, .size = 16, .end = TIME_NEVER };
        struct timeline timeline = { .versions = &version, .n_versions = 1 };
        struct index index;

        assert_int_equal(index_init(&index, &timeline, ~UINT64_C(1), 0, UINT64_MAX), 0);
        assert_ptr_equal(index_find(&index, 0x1000, 1).version, &version);
        assert_null(index_find(&index, 0x1010, 1).version);
        index_deinit(&index);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_against_a_search_of_all),
                cmocka_unit_test(test_thumb_bit_is_no_part_of_the_address),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
