/* SPDX-License-Identifier: MIT */
#include "base/macro.h"
#include "server/clock/timekeeper.h"
#include "unit.h"

#define HZ UINT64_C(2500000000)

/* A machine whose CLOCK_MONOTONIC is slewed against its counter. */
static struct {
        uint64_t ticks;
        long double monotonic;
        double ppm;
} machine;

static struct timekeeper keeper;

static void advance(uint64_t ns)
{
        machine.ticks += ns * 5 / 2;
        machine.monotonic += (long double)ns * (1 + machine.ppm / 1e6);
}

static void read_clocks(struct anchor *anchor)
{
        *anchor = (struct anchor){ 0 };
        anchor_set(anchor, CLOCK_KIND_COUNTER, machine.ticks + random_below(100));
        anchor_set(anchor, CLOCK_KIND_MONOTONIC, (uint64_t)machine.monotonic);
        anchor_set(anchor, CLOCK_KIND_RAW, machine.ticks * 2 / 5);
}

static int start(void **state)
{
        /* The frequency is 30 ppm off, as a short measurement may be. */
        struct counter_facts facts = { HZ + 75000, "measured", .invariant = true };

        srand48(1);
        machine.ticks = 1000 * HZ;
        machine.monotonic = 7e9;
        machine.ppm = 0;
        timekeeper_init(&keeper, &facts, read_clocks);
        return 0;
}

static void test_follows_slewing_for_hours(void **state)
{
        uint64_t previous = 0;

        while (machine.monotonic < 12 * 3600e9) {
                /* Idle until a call, or until the tick; then the daemon is up to 10 ms late. */
                advance(random_below(8) == 0 ? random_below(NS_PER_S) : random_below(NS_PER_MS));
                if (random_below(4) == 0)
                        machine.ppm = random_below(2) ? 500 : -500;
                advance(random_below(NS_PER_MS));

                uint64_t stamp = machine.ticks, truth = (uint64_t)machine.monotonic;
                advance(random_below(4 * NS_PER_MS));
                if (random_below(4) == 0)
                        machine.ppm = (double)random_below(1001) - 500;
                advance(random_below(6 * NS_PER_MS));

                uint64_t time = timekeeper_convert(&keeper, stamp, CLOCK_KIND_COUNTER,
                                                   CLOCK_KIND_MONOTONIC);
                assert_in_range(time, truth - 10 * NS_PER_US, truth + 10 * NS_PER_US);
                assert_true(time >= previous);
                previous = time;
        }
        assert_in_range(keeper.counter.hz, HZ - 25, HZ + 25);
}

static void test_future_is_refused_but_skew_is_not(void **state)
{
        uint64_t skewed = machine.ticks + HZ / 1000, future = machine.ticks + HZ;

        assert_true(timekeeper_admit(&keeper, &skewed, CLOCK_KIND_COUNTER, 0));
        assert_in_range(skewed, machine.ticks, machine.ticks + 100);
        assert_false(timekeeper_admit(&keeper, &future, CLOCK_KIND_COUNTER, 0));
}

static void test_anchor_of_an_earlier_daemon_is_used(void **state)
{
        struct counter_facts facts = keeper.counter;
        struct anchor earlier = *timekeeper_anchor(&keeper);

        machine.ppm = 400;
        advance(30 * NS_PER_S);
        uint64_t stamp = machine.ticks, truth = (uint64_t)machine.monotonic;
        advance(30 * NS_PER_S);

        timekeeper_init(&keeper, &facts, read_clocks);
        timekeeper_adopt(&keeper, &earlier);
        assert_in_range(
                timekeeper_convert(&keeper, stamp, CLOCK_KIND_COUNTER, CLOCK_KIND_MONOTONIC),
                truth - 100, truth + 100);
}

static void test_counter_reset_by_a_suspend(void **state)
{
        struct anchor before = *timekeeper_anchor(&keeper);

        machine.ticks = 0;
        advance(NS_PER_S);
        timekeeper_anchor(&keeper);
        assert_int_equal(keeper.era, 2);
        assert_memory_equal(&keeper.former, &before, sizeof(before));
        assert_false(timekeeper_adopt(&keeper, &before));
        advance(NS_PER_MS);

        uint64_t truth = (uint64_t)machine.monotonic;
        assert_in_range(timekeeper_convert(&keeper, machine.ticks, CLOCK_KIND_COUNTER,
                                           CLOCK_KIND_MONOTONIC),
                        truth - 100, truth + 100);
}

static void test_auto_is_tsc_only_where_perf_converts(void **state)
{
        for (int converts = -1; converts <= 1; converts++) {
                keeper.counter.perf_converts = converts;
                timekeeper_choose_clock(&keeper, CLOCK_KIND_NONE);
                assert_int_equal(keeper.dump_clock,
                                 converts == 1 ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup(test_follows_slewing_for_hours, start),
                cmocka_unit_test_setup(test_future_is_refused_but_skew_is_not, start),
                cmocka_unit_test_setup(test_anchor_of_an_earlier_daemon_is_used, start),
                cmocka_unit_test_setup(test_counter_reset_by_a_suspend, start),
                cmocka_unit_test_setup(test_auto_is_tsc_only_where_perf_converts, start),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
