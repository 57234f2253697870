/* SPDX-License-Identifier: MIT */
#include "model/timeline.h"
#include "perfdata/index.h"
#include "unit.h"

#define SPACE 600
#define TIMES 200

static void build(struct index *index, uint64_t base)
{
        struct timeline timeline = { 0 };

        for (int i = 0; i < 150; i++) {
                struct version version = { .address = base + random_below(SPACE),
                                           .begin = random_below(TIMES),
                                           .size = 1 + (uint32_t)random_below(UINT64_C(1)
                                                                              << random_below(8)) };

                assert_int_equal(timeline_add_version(&timeline, &version), 0);
                assert_int_equal(timeline_add_unmap(&timeline, random_below(TIMES),
                                                    base + random_below(SPACE), 3),
                                 0);
        }
        assert_int_equal(timeline_settle(&timeline), 0);

        index->slots = calloc(timeline.n_versions, sizeof(struct slot));
        for (const struct version *v = timeline.versions;
             v < timeline.versions + timeline.n_versions; v++)
                if (v->begin < v->end)
                        index->slots[index->n_slots++] = (struct slot){ .begin = v->begin,
                                                                        .end = v->end,
                                                                        .address = v->address,
                                                                        .size = v->size };
        assert_int_equal(index_build(index), 0);
        timeline_deinit(&timeline);
}

static void check(struct index *index, uint64_t address, uint64_t time)
{
        struct neighbours found = index_find(index, address, time), naive = { 0 };

        for (const struct slot *slot = index->slots; slot < index->slots + index->n_slots; slot++) {
                if (address < slot->address || address >= slot->address + slot->size)
                        continue;
                if (slot->begin <= time && (!naive.latest || slot->begin > naive.latest->begin))
                        naive.latest = slot;
                if (slot->begin > time && (!naive.next || slot->begin < naive.next->begin))
                        naive.next = slot;
        }
        assert_ptr_equal(found.latest, naive.latest);
        if (!slot_is_live(naive.latest, time))
                assert_ptr_equal(found.next, naive.next);
        if (naive.latest && naive.next)
                assert_false(naive.next->first);
}

static void test_against_a_search_of_all(void **state)
{
        static const uint64_t bases[] = { 0, 0x7fffffffff00, UINT64_MAX - 1000 };

        for (long seed = 0; seed < 30; seed++) {
                struct index index = { 0 };

                srand48(seed);
                build(&index, bases[seed % 3]);
                for (int i = 0; i < 20000; i++)
                        check(&index, bases[seed % 3] + random_below(SPACE + 200),
                              random_below(TIMES));
                index_deinit(&index);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(test_against_a_search_of_all) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
