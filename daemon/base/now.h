/* SPDX-License-Identifier: MIT */
#pragma once

#include <time.h>

#include "base/macro.h"

static inline uint64_t timespec_ns(struct timespec time)
{
        return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_of_ns(uint64_t ns)
{
        return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

static inline void sleep_ns(uint64_t ns)
{
        struct timespec duration = timespec_of_ns(ns);

        nanosleep(&duration, NULL);
}

static inline uint64_t now_ns(clockid_t clock)
{
        struct timespec now;

        clock_gettime(clock, &now);
        return timespec_ns(now);
}
