/* SPDX-License-Identifier: MIT */
/*
 * Timers for a JIT's compiles, their phases, and their calls back into the runtime. They need no
 * daemon, and are off until jitdump_timers_enable() or JITDUMP_TIMERS=1. With JITDUMP_NO_TIMERS
 * defined, all of this compiles to nothing and needs no library.
 *
 * Functions return 0 or a negative errno value, leave errno alone, and take a NULL timer. They are
 * thread-safe, but not for signal handlers. A forked child keeps the timers, at zero and stopped.
 */
#ifndef JITDUMP_TIMER_H
#define JITDUMP_TIMER_H

#include "jitdump.h"

#ifdef __cplusplus
extern "C" {
#endif

#define JITDUMP_TIMER_NAME_MAX 63U
#define JITDUMP_TIMERS_MAX 512U

struct jitdump_timer;

/* A compile pauses the compiles, phases and callbacks that it interrupts. */
enum jitdump_timer_role {
        JITDUMP_TIMER_OTHER,    /* anything else; it never pauses */
        JITDUMP_TIMER_COMPILE,  /* one whole compilation */
        JITDUMP_TIMER_PHASE,    /* a part of one */
        JITDUMP_TIMER_CALLBACK, /* a call from one back into the runtime */
};

enum jitdump_timer_scope {
        JITDUMP_TIMER_THIS_THREAD,
        JITDUMP_TIMER_ALL_THREADS, /* those that have ended too */
};

/* Of the intervals that have been stopped. */
struct jitdump_timer_reading {
        size_t size;
        uint64_t count;
        uint64_t total_cycles;
        uint64_t max_cycles;
        uint64_t runtime_cycles; /* of a compile timer: the part that went to callbacks */
        double total_seconds;
        double max_seconds;
        double runtime_seconds;
        uint32_t clock; /* enum jitdump_clock: with MONOTONIC, a cycle is a nanosecond */
        uint32_t reserved;
};

#ifndef JITDUMP_NO_TIMERS

/* For all threads. Intervals that are running when timers go off are not counted. */
int jitdump_timers_enable(int on);

/*
 * A timer lasts as long as the process, and the same name gives the same one. Fails with -EEXIST
 * if that has another role, -EMSGSIZE for a long name, and -ENOSPC past JITDUMP_TIMERS_MAX.
 */
int jitdump_timer_create(const char *name, enum jitdump_timer_role role,
                         struct jitdump_timer **ret);

/* Set the reading's `size` first. */
int jitdump_timer_read(const struct jitdump_timer *timer, enum jitdump_timer_scope scope,
                       struct jitdump_timer_reading *reading);

/*
 * Sets the compile and runtime times to those of the compile that this thread stopped last. If
 * there is none, another has started since, or timers are off, it changes nothing and returns
 * -ENODATA.
 */
int jitdump_timers_fill_statistics(struct jitdump_statistics *statistics);

/*
 * Sends the totals to the capture, if timers are on. Returns what a notification does, or
 * -EOPNOTSUPP if the daemon takes no timers.
 */
int jitdump_timers_report(struct jitdump *handle);

/* What the two inline functions are made of. Only the library writes the flag. */
extern int jitdump_timers_active;
void jitdump_timer_enter(struct jitdump_timer *timer);
uint64_t jitdump_timer_leave(struct jitdump_timer *timer);

static inline void jitdump_timer_start(struct jitdump_timer *timer)
{
        if (__builtin_expect(__atomic_load_n(&jitdump_timers_active, __ATOMIC_RELAXED), 0))
                jitdump_timer_enter(timer);
}

/* Also stops what this thread has started since. Returns the cycles, or 0 if it was not running. */
static inline uint64_t jitdump_timer_stop(struct jitdump_timer *timer)
{
        if (__builtin_expect(__atomic_load_n(&jitdump_timers_active, __ATOMIC_RELAXED), 0))
                return jitdump_timer_leave(timer);
        return 0;
}

#endif

#ifdef __cplusplus
}
#endif

#ifdef JITDUMP_NO_TIMERS
#include <errno.h>
#include <stddef.h>
#include <string.h>

static inline int jitdump_timers_enable(int on)
{
        return on ? -ENOSYS : 0;
}

static inline int jitdump_timer_create(const char *name, enum jitdump_timer_role role,
                                       struct jitdump_timer **ret)
{
        if (!ret)
                return -EINVAL;
        *ret = NULL;
        if (!name || !*name || (unsigned)role > JITDUMP_TIMER_CALLBACK)
                return -EINVAL;
        return strlen(name) > JITDUMP_TIMER_NAME_MAX ? -EMSGSIZE : 0;
}

static inline int jitdump_timer_read(const struct jitdump_timer *timer,
                                     enum jitdump_timer_scope scope,
                                     struct jitdump_timer_reading *reading)
{
        size_t size;

        (void)timer;
        if (!reading || reading->size < sizeof(reading->size) ||
            (unsigned)scope > JITDUMP_TIMER_ALL_THREADS)
                return -EINVAL;
        size = reading->size < sizeof(*reading) ? reading->size : sizeof(*reading);
        memset(reading, 0, size);
        reading->size = size;
        return 0;
}

static inline int jitdump_timers_fill_statistics(struct jitdump_statistics *statistics)
{
        if (!statistics || statistics->size < offsetof(struct jitdump_statistics, zeros) +
                                                      sizeof(statistics->zeros))
                return -EINVAL;
        return -ENODATA;
}

static inline int jitdump_timers_report(struct jitdump *handle)
{
        (void)handle;
        return 0;
}

static inline void jitdump_timer_start(struct jitdump_timer *timer)
{
        (void)timer;
}

static inline uint64_t jitdump_timer_stop(struct jitdump_timer *timer)
{
        (void)timer;
        return 0;
}
#endif

#endif
