/* SPDX-License-Identifier: MIT */
/* Holds the model against one that keeps an owner for every byte. */
#include "base/cleanup.h"
#include "model/index.h"
#include "unit.h"

#define SPACE 96
#define TIMES 40
#define EVENTS 120

enum {
        LOAD,
        UNLOAD,
        UNMAP,
        REGION
};

struct event {
        uint64_t type, time, address, size, kind;
};

struct naive {
        const struct event *owner[SPACE];
        bool mapped[SPACE];
};

static void end_name(struct naive *naive, const struct event *load)
{
        for (uint64_t i = 0; load && i < load->size; i++)
                naive->owner[load->address + i] = NULL;
}

static void apply(struct naive *naive, const struct event *event)
{
        const struct event *first = naive->owner[event->address];

        if (event->type == UNLOAD && first && first->address == event->address)
                end_name(naive, first);

        for (uint64_t i = event->address; i < event->address + event->size; i++) {
                if (event->type == LOAD || event->type == UNMAP)
                        end_name(naive, naive->owner[i]);
                if (event->type == LOAD)
                        naive->owner[i] = event;
                if (event->type == REGION)
                        naive->mapped[i] = event->kind != REGION_NONE;
        }
}

static int add(struct timeline *timeline, const struct event *event, uint64_t number)
{
        static const uint8_t types[] = { FACT_LOAD, FACT_UNLOAD, FACT_UNMAP, FACT_REGION };

        return timeline_add(timeline,
                            &(struct fact){ event->time, event->address, .size = event->size,
                                            .locator = number, .type = types[event->type],
                                            .detail = (uint8_t)event->kind });
}

static uint64_t compare(const struct timeline *timeline, const struct naive *naive,
                        const struct event *events, uint64_t time)
{
        struct coverage coverage = timeline_coverage(timeline, time);
        uint64_t named = 0, mapped = 0;
        CLEANUP(index_deinit) struct index index;

        assert_int_equal(index_init(&index, timeline, UINT64_MAX, 0, UINT64_MAX), 0);
        for (uint64_t address = 0; address < SPACE; address++) {
                const struct version *version = index_find(&index, address, time).version;

                assert_ptr_equal(version ? &events[version->locator] : NULL, naive->owner[address]);
                named += version != NULL;
                mapped += naive->mapped[address];
        }
        assert_int_equal(coverage.named_bytes, named);
        assert_int_equal(coverage.mapped_bytes, mapped);
        return mapped;
}

static void try_seed(long seed)
{
        struct timeline timeline = { 0 };
        struct naive naive = { 0 };
        struct event events[EVENTS];
        uint64_t peak = 0, peak_time = TIMES - 1, found;

        srand48(seed);
        for (size_t i = 0; i < EVENTS; i++) {
                events[i] = (struct event){ random_below(2) ? LOAD : random_below(4),
                                            random_below(TIMES), random_below(SPACE - 12),
                                            random_below(12), random_below(3) };
                assert_int_equal(add(&timeline, &events[i], i), 0);
        }
        assert_int_equal(timeline_settle(&timeline, TIME_NEVER), 0);

        for (uint64_t time = 0; time < TIMES; time++) {
                for (size_t i = 0; i < EVENTS; i++)
                        if (events[i].time == time)
                                apply(&naive, &events[i]);

                uint64_t mapped = compare(&timeline, &naive, events, time);
                if (mapped >= peak) {
                        peak = mapped;
                        peak_time = time;
                }
        }
        assert_int_equal(timeline_peak_time(&timeline, TIMES - 1, &found), 0);
        assert_int_equal(found, peak_time);
        timeline_deinit(&timeline);
}

static void test_against_a_naive_model(void **state)
{
        for (long seed = 0; seed < 300; seed++)
                try_seed(seed);
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(test_against_a_naive_model) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
