/* SPDX-License-Identifier: MIT */
#include "symbolize/symbolizer.h"
#include "unit.h"

#define HEAP 0x10000
#define LIBRARY 0x90000
#define NEVER TIME_NEVER

#define VERSIONS(...)                                                                              \
        .versions = (struct version[]){ __VA_ARGS__ },                                             \
        .n_versions = N_ELEMENTS(((struct version[]){ __VA_ARGS__ }))
#define GAPS(...)                                                                                  \
        .gaps = (struct gap[]){ __VA_ARGS__ }, .n_gaps = N_ELEMENTS(((struct gap[]){ __VA_ARGS__ }))
#define FUNCTION(offset, from, until)                                                              \
        {                                                                                          \
                .address = HEAP + (offset), .size = 16, .begin = (from), .end = (until)            \
        }

struct fixture {
        struct history histories[2];
        struct source sources[2];
        struct image images[2];
        struct process process;
};

static int set_up(void **state)
{
        struct fixture *f = *state = calloc(1, sizeof(*f));

        f->process.images = f->images;
        return rangemap_cover(&f->process.jit_memory, HEAP, HEAP + 0x1000)
                       ?: rangemap_insert(&f->process.files,
                                          &(struct range){ LIBRARY, LIBRARY + 0x1000, 0, NEVER });
}

static int tear_down(void **state)
{
        CLEANUP(freep) struct fixture *f = *state;

        for (size_t i = 0; i < f->process.n_images; i++)
                symbols_deinit(&f->sources[i].symbols);
        rangemap_deinit(&f->process.jit_memory);
        rangemap_deinit(&f->process.files);
        return 0;
}

static void add_image(struct fixture *f, struct timeline timeline, uint64_t frozen)
{
        size_t i = f->process.n_images++;

        f->histories[i].timeline = timeline;
        f->sources[i].history = &f->histories[i];
        assert_int_equal(symbols_init(&f->sources[i].symbols, &f->histories[i]), 0);
        f->images[i] = (struct image){ &f->sources[i], 1, NEVER, frozen };
}

#define assert_outcome(f, time, address, expected)                                                 \
        assert_int_equal(symbolize(&(f)->process, time, address).outcome, expected)

static void test_a_gap_has_neither_neighbour_s_name(void **state)
{
        struct fixture *f = *state;

        add_image(f,
                  (struct timeline){ VERSIONS(FUNCTION(0, 10, 20), FUNCTION(0, 30, NEVER),
                                              FUNCTION(16, 10, NEVER)),
                                     GAPS({ HEAP, 16, 20, .end = 30 }) },
                  0);
        assert_outcome(f, 19, HEAP, OUTCOME_NAMED);
        assert_outcome(f, 20, HEAP, OUTCOME_UNKNOWN);
        assert_null(symbolize(&f->process, 29, HEAP).version);
        assert_outcome(f, 30, HEAP, OUTCOME_NAMED);
        assert_outcome(f, 25, HEAP + 16, OUTCOME_NAMED);
}

static void test_nothing_is_inferred_across_a_gap(void **state)
{
        struct fixture *f = *state;

        add_image(f,
                  (struct timeline){ VERSIONS(FUNCTION(0, 30, NEVER), FUNCTION(16, 30, NEVER)),
                                     GAPS({ HEAP, 4, 20, .end = 30 }) },
                  0);
        assert_outcome(f, 10, HEAP, OUTCOME_UNREPORTED);
        assert_outcome(f, 25, HEAP, OUTCOME_UNKNOWN);
        assert_outcome(f, 25, HEAP + 8, OUTCOME_UNREPORTED);
        assert_outcome(f, 25, HEAP + 16, OUTCOME_INFERRED);
}

static void test_a_file_in_a_gap_is_not_unknown(void **state)
{
        struct fixture *f = *state;

        add_image(f, (struct timeline){ GAPS({ 0, UINT64_MAX, 20, .end = NEVER }) }, 0);
        assert_int_equal(
                rangemap_insert(&f->process.files, &(struct range){ HEAP, HEAP + 16, 30, 40 }), 0);
        assert_outcome(f, 25, LIBRARY, OUTCOME_NATIVE);
        assert_outcome(f, 25, HEAP, OUTCOME_UNKNOWN);
        assert_outcome(f, 35, HEAP, OUTCOME_NATIVE);
        assert_outcome(f, 45, HEAP, OUTCOME_UNKNOWN);
}

static void test_a_child_s_own_changes_end_its_parent_s_names(void **state)
{
        struct fixture *f = *state;

        add_image(f,
                  (struct timeline){ VERSIONS(FUNCTION(16, 20, 30)),
                                     GAPS({ HEAP, 4, 20, .end = NEVER }) },
                  0);
        add_image(f,
                  (struct timeline){ VERSIONS(FUNCTION(0, 2, NEVER), FUNCTION(16, 2, NEVER),
                                              FUNCTION(32, 2, 8)),
                                     GAPS({ HEAP + 48, 16, 3, .end = 8 }) },
                  5);
        assert_outcome(f, 19, HEAP, OUTCOME_NAMED);
        assert_outcome(f, 20, HEAP, OUTCOME_UNKNOWN);
        assert_outcome(f, 20, HEAP + 8, OUTCOME_UNLOADED);
        assert_ptr_equal(symbolize(&f->process, 19, HEAP + 16).image, &f->images[1]);
        assert_ptr_equal(symbolize(&f->process, 20, HEAP + 16).image, &f->images[0]);
        assert_outcome(f, 30, HEAP + 16, OUTCOME_UNLOADED);
        assert_outcome(f, 30, HEAP + 32, OUTCOME_NAMED);
        assert_outcome(f, 30, HEAP + 48, OUTCOME_UNKNOWN);
}

static void test_a_dump_beside_a_capture_keeps_no_ended_name(void **state)
{
        struct fixture *f = *state;

        add_image(f,
                  (struct timeline){ VERSIONS(FUNCTION(0, 10, NEVER), FUNCTION(16, 11, NEVER),
                                              FUNCTION(32, 30, NEVER)) },
                  0);
        add_image(f,
                  (struct timeline){ VERSIONS(FUNCTION(0, 10, 20), FUNCTION(16, 10, 20)),
                                     GAPS({ HEAP + 16, 32, 20, .end = NEVER }) },
                  0);
        assert_outcome(f, 19, HEAP, OUTCOME_NAMED);
        assert_outcome(f, 19, HEAP + 16, OUTCOME_NAMED);
        assert_outcome(f, 20, HEAP, OUTCOME_UNLOADED);
        assert_outcome(f, 20, HEAP + 16, OUTCOME_UNKNOWN);
        assert_outcome(f, 25, HEAP + 32, OUTCOME_UNKNOWN);
        assert_outcome(f, 30, HEAP + 32, OUTCOME_NAMED);
}

/* As after a setuid(). Each capture's times are converted by anchors of its own. */
static void test_a_capture_that_ends_a_little_late_takes_no_names_from_its_heir(void **state)
{
        struct fixture *f = *state;

        add_image(f, (struct timeline){ VERSIONS(FUNCTION(0, 10, 22)) }, 0);
        f->images[0].until = 22;
        add_image(f, (struct timeline){ VERSIONS(FUNCTION(0, 20, NEVER)) }, 0);
        assert_outcome(f, 30, HEAP, OUTCOME_NAMED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
        const struct CMUnitTest tests[] = {
                TEST(test_a_gap_has_neither_neighbour_s_name),
                TEST(test_nothing_is_inferred_across_a_gap),
                TEST(test_a_file_in_a_gap_is_not_unknown),
                TEST(test_a_child_s_own_changes_end_its_parent_s_names),
                TEST(test_a_dump_beside_a_capture_keeps_no_ended_name),
                TEST(test_a_capture_that_ends_a_little_late_takes_no_names_from_its_heir),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
