/* SPDX-License-Identifier: MIT */
#include "timer-clock.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define SETTLED_AFTER (100 * NS_PER_MS)
#define PAIR_ATTEMPTS 3

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>

#define CLOCKSOURCES "/sys/devices/system/clocksource/clocksource0/"

static bool lists_tsc(const char *path, bool if_unreadable)
{
        char names[256] = "";
        int fd = open(path, O_RDONLY | O_CLOEXEC);

        if (fd < 0)
                return if_unreadable;

        ssize_t n = read(fd, names, sizeof(names) - 1);
        close(fd);
        return n > 0 ? strstr(names, "tsc") != NULL : if_unreadable;
}

/* Hypervisors often hide the CPU's promise, and the kernel withdraws a TSC that breaks it. */
static bool counter_is_invariant(void)
{
        unsigned eax, ebx, ecx, edx;

        return lists_tsc(CLOCKSOURCES "current_clocksource", false) ||
               (__get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) && (edx & 1U << 8) &&
                lists_tsc(CLOCKSOURCES "available_clocksource", true));
}
#else
static bool counter_is_invariant(void)
{
        return BEST_CLOCK == WIRE_CLOCK_COUNTER;
}
#endif

/* An interrupt may part the two readings, so the closest of a few is kept. */
static struct clock_pair read_pair(void)
{
        struct clock_pair best = { 0 };
        uint64_t narrowest = UINT64_MAX;

        for (int i = 0; i < PAIR_ATTEMPTS; i++) {
                uint64_t before = counter_read();
                uint64_t ns = clock_ns(CLOCK_MONOTONIC);
                uint64_t width = counter_read() - before;

                if (width <= narrowest) {
                        narrowest = width;
                        best = (struct clock_pair){ before + width / 2, ns };
                }
        }
        return best;
}

void timer_clock_init(struct timer_clock *clock, bool may_use_counter)
{
        if (may_use_counter && counter_is_invariant())
                *clock = (struct timer_clock){ WIRE_CLOCK_COUNTER, read_pair(), 0 };
        else
                *clock = (struct timer_clock){ .kind = WIRE_CLOCK_MONOTONIC, .ns_per_cycle = 1 };
}

/* No interval is longer than the span measured here, so even an early rate is good enough. */
double timer_clock_ns_per_cycle(struct timer_clock *clock)
{
        double rate = load_relaxed(&clock->ns_per_cycle);

        if (rate > 0)
                return rate;

        struct clock_pair now = read_pair();
        if (now.cycles <= clock->origin.cycles || now.ns <= clock->origin.ns)
                return 0;

        rate = (double)(now.ns - clock->origin.ns) / (double)(now.cycles - clock->origin.cycles);
        if (now.ns - clock->origin.ns >= SETTLED_AFTER)
                store_relaxed(&clock->ns_per_cycle, rate);
        return rate;
}
