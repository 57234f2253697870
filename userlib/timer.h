/* SPDX-License-Identifier: MIT */
/* What all threads share of the timers. It takes no lock, so a fork can find none held. */
#pragma once

#include "handle.h"
#include "jitdump-timer.h"
#include "timer-clock.h"

struct jitdump_timer {
        unsigned index;
        enum jitdump_timer_role role;
        char name[WIRE_TIMER_NAME_SIZE];
};

/* In cycles, but for the count. */
struct tally {
        _Atomic uint64_t count;
        _Atomic uint64_t total;
        _Atomic uint64_t max;
        _Atomic uint64_t runtime;
};

/* The kernel zeroes this in a forked child. */
struct totals {
        _Atomic unsigned generation; /* differs from that of every ancestor, once it is set */
        struct {
                _Alignas(64) struct tally tally;
        } timers[JITDUMP_TIMERS_MAX];
};

/* Made when timers first go on, and kept: another thread may be in a timer at any time. */
struct timing {
        struct timer_clock clock;
        pthread_key_t thread_key;
        struct totals *totals;
        _Atomic unsigned generations;
        _Atomic unsigned pauses; /* how often timers have gone off */
};

extern struct timing *_Atomic timing_instance;

static inline struct timing *timing_if_on(void)
{
        return __atomic_load_n(&jitdump_timers_active, __ATOMIC_ACQUIRE)
                       ? atomic_load(&timing_instance)
                       : NULL;
}

/* Reports the totals if they have changed since this handle last did. */
void timers_report_news(struct jitdump *handle, struct patience *patience);

/* The same, without waiting, and ever more rarely. */
void timers_report_if_due(struct jitdump *handle);
