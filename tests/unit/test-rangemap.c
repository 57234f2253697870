/* SPDX-License-Identifier: MIT */
#include <stdbool.h>

#include "base/rangemap.h"
#include "unit.h"

#define SLOTS 3000

/* Slot i is the range from 4i + 1 to 4i + 3. */
static void check(const struct rangemap *map, const bool *present, uint64_t address)
{
        int next = (int)(address + 1) / 4;

        while (next < SLOTS && !present[next])
                next++;

        const struct range *range = rangemap_next(map, address);
        assert_int_equal(range ? (int)range->value : SLOTS, next);
}

static void test_against_an_array(void **state)
{
        static bool present[SLOTS];
        struct rangemap map = { 0 };

        srand48(1);
        for (uint64_t step = 0; step < 180000; step++) {
                /* It fills and empties in turn: upwards, downwards and at random. */
                uint64_t phase = step / 15000, order = phase / 2 % 3;
                uint64_t slot = order == 2 ? random_below(SLOTS) : step % SLOTS;
                bool wanted = (phase % 2 == 0) == (random_below(50) != 0);

                if (order == 1)
                        slot = SLOTS - 1 - slot;
                struct range range = { 4 * slot + 1, 4 * slot + 3, .value = slot };

                if (wanted && !present[slot])
                        assert_int_equal(rangemap_insert(&map, &range), 0);
                else if (!wanted && present[slot])
                        rangemap_remove(&map, range.start + random_below(2));
                present[slot] = wanted;
                check(&map, present, random_below(UINT64_C(4) * SLOTS));
        }
        rangemap_deinit(&map);
}

/* Code that soon dies, but for one function in each full leaf. */
static void test_survivors_share_nodes(void **state)
{
        const uint64_t lifetime = 200, rarity = 30, n_survivors = 400;
        struct rangemap map = { 0 };

        for (uint64_t i = 0; i < rarity * n_survivors + lifetime; i++) {
                if (i < rarity * n_survivors)
                        assert_int_equal(
                                rangemap_insert(&map, &(struct range){ .start = i, .end = i + 1 }),
                                0);
                if (i >= lifetime && (i - lifetime) % rarity != 0)
                        rangemap_remove(&map, i - lifetime);
        }

        /* A node's ranges lie side by side, which those of two allocations never do. */
        uint64_t n_found = 0, n_leaves = 0;
        for (const struct range *range = rangemap_next(&map, 0), *previous = NULL; range;
             previous = range, range = rangemap_next(&map, range->end)) {
                assert_int_equal(range->start, n_found++ * rarity);
                n_leaves += !previous || range != previous + 1;
        }
        assert_int_equal(n_found, n_survivors);
        assert_true(n_leaves <= n_survivors / 8);
        rangemap_deinit(&map);
}

static void test_the_same_bounds_replace(void **state)
{
        struct rangemap map = { 0 };

        for (uint64_t i = 0; i < UINT64_C(2) * SLOTS; i++) {
                struct range range = { i % SLOTS, i % SLOTS + 1, .value = i };

                assert_int_equal(rangemap_insert(&map, &range), 0);
        }
        for (uint64_t slot = 0; slot < SLOTS; slot++) {
                assert_int_equal(rangemap_next(&map, 0)->value, SLOTS + slot);
                rangemap_remove(&map, slot);
        }
        assert_null(rangemap_next(&map, 0));
}

static void test_cut_keeps_what_lies_outside(void **state)
{
        const struct range whole = { 10, 20, 1, 2 }, below = { 10, 12, 1, 2 },
                           above = { 15, 20, 1, 2 };
        struct rangemap map = { 0 };

        assert_int_equal(rangemap_insert(&map, &whole), 0);
        assert_int_equal(rangemap_cut(&map, whole, 12, 15), 0);
        assert_memory_equal(rangemap_next(&map, 0), &below, sizeof(below));
        assert_memory_equal(rangemap_next(&map, 12), &above, sizeof(above));

        assert_int_equal(rangemap_cut(&map, below, 0, 12), 0);
        assert_int_equal(rangemap_next(&map, 0)->start, 15);
        assert_int_equal(rangemap_cut(&map, above, 15, 30), 0);
        assert_null(rangemap_next(&map, 0));
        rangemap_deinit(&map);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_against_an_array),
                cmocka_unit_test(test_survivors_share_nodes),
                cmocka_unit_test(test_the_same_bounds_replace),
                cmocka_unit_test(test_cut_keeps_what_lies_outside),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
