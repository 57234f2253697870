/* SPDX-License-Identifier: MIT */
/* The clock that timers run on, and its rate, found without a daemon and without waiting. */
#pragma once

#include "system.h"

struct clock_pair {
        uint64_t cycles;
        uint64_t ns;
};

struct timer_clock {
        enum wire_clock kind;
        struct clock_pair origin;
        _Atomic double ns_per_cycle; /* 0 until it has been measured for long enough */
};

void timer_clock_init(struct timer_clock *clock, bool may_use_counter);
double timer_clock_ns_per_cycle(struct timer_clock *clock);
