/* SPDX-License-Identifier: MIT */
#pragma once

#include <systemd/sd-event.h>

#include "base/now.h"

/* Has a CLOCK_MONOTONIC timer fire within so many nanoseconds. One that is due sooner stays so. */
static inline void timer_hasten(sd_event_source *timer, uint64_t delay)
{
        uint64_t time = delay == 0 ? 0 : (now_ns(CLOCK_MONOTONIC) + delay) / NS_PER_US, planned;

        if (sd_event_source_get_enabled(timer, NULL) > 0 &&
            sd_event_source_get_time(timer, &planned) >= 0 && planned <= time)
                return;
        sd_event_source_set_time(timer, time);
        sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}
