/* SPDX-License-Identifier: MIT */
/* A thread's running timers, which form a stack, and what they have come to. */
#include <stdlib.h>

#include "record.h"
#include "timer.h"

#define DEPTH_MAX 256

struct interval {
        const struct jitdump_timer *timer;
        uint64_t start;   /* by time_for() */
        uint64_t runtime; /* of a compile: its callbacks so far */
        uint64_t counted; /* the part that intervals of the same timer within it have added */
};

struct thread {
        unsigned generation;
        unsigned pauses;

        uint64_t compiled; /* the cycles of all its finished compiles */
        bool has_compile;
        uint64_t compile_cycles; /* of the latest */
        uint64_t runtime_cycles;

        unsigned depth;
        struct interval running[DEPTH_MAX];

        struct tally tallies[JITDUMP_TIMERS_MAX];
};

static unsigned current_generation(struct timing *timing)
{
        _Atomic unsigned *generation = &timing->totals->generation;
        unsigned none = 0;

        if (unlikely(load_relaxed(generation) == 0))
                atomic_compare_exchange_strong(generation, &none,
                                               atomic_fetch_add(&timing->generations, 1) + 1);
        return load_relaxed(generation);
}

/* NULL if this thread has never started a timer. */
static struct thread *thread_find(struct timing *timing)
{
        struct thread *thread = timing ? pthread_getspecific(timing->thread_key) : NULL;

        if (!thread)
                return NULL;

        unsigned generation = current_generation(timing), pauses = load_relaxed(&timing->pauses);
        if (unlikely(thread->generation != generation)) {
                memset(thread, 0, sizeof(*thread));
                thread->generation = generation;
        }
        if (unlikely(thread->pauses != pauses)) {
                thread->pauses = pauses;
                thread->depth = 0;
                thread->has_compile = false;
        }
        return thread;
}

__attribute__((cold)) static struct thread *thread_create(struct timing *timing)
{
        UNNOTICED;
        struct thread *thread = calloc(1, sizeof(*thread));

        if (thread && pthread_setspecific(timing->thread_key, thread) != 0)
                free(thread);
        return thread_find(timing);
}

/* This time skips each compile as it ends, which takes it out of the intervals around it. */
static uint64_t time_for(const struct thread *thread, const struct jitdump_timer *timer,
                         uint64_t now)
{
        return timer->role == JITDUMP_TIMER_OTHER ? now : now - thread->compiled;
}

PUBLIC void jitdump_timer_enter(struct jitdump_timer *timer)
{
        struct timing *timing = timing_if_on();

        if (!timer || !timing)
                return;

        struct thread *thread = thread_find(timing) ?: thread_create(timing);
        if (!thread)
                return;
        /* The oldest is the likeliest to have been left by a longjmp(), never to be stopped. */
        if (unlikely(thread->depth == DEPTH_MAX))
                memmove(thread->running, thread->running + 1,
                        --thread->depth * sizeof(*thread->running));
        if (timer->role == JITDUMP_TIMER_COMPILE)
                thread->has_compile = false;
        thread->running[thread->depth++] = (struct interval){
                .timer = timer,
                .start = time_for(thread, timer, stamp_now(timing->clock.kind)),
        };
}

/* The running interval of the same timer whose time includes this one's, or NULL. */
static struct interval *find_enclosing(struct thread *thread, const struct jitdump_timer *timer)
{
        for (unsigned i = thread->depth; i-- > 0;) {
                struct interval *outer = &thread->running[i];

                if (outer->timer->role == JITDUMP_TIMER_COMPILE &&
                    timer->role != JITDUMP_TIMER_OTHER)
                        break;
                if (outer->timer == timer)
                        return outer;
        }
        return NULL;
}

/* Only a compile's outermost callbacks count against it. */
static void charge_compile(struct thread *thread, uint64_t cycles)
{
        for (unsigned i = thread->depth; i-- > 0;) {
                struct interval *outer = &thread->running[i];

                if (outer->timer->role == JITDUMP_TIMER_CALLBACK)
                        return;
                if (outer->timer->role == JITDUMP_TIMER_COMPILE) {
                        outer->runtime += cycles;
                        return;
                }
        }
}

static inline void add(_Atomic uint64_t *sum, uint64_t more, bool shared)
{
        if (!shared)
                store_relaxed(sum, load_relaxed(sum) + more);
        else if (more > 0)
                atomic_fetch_add(sum, more);
}

static inline void tally_add(struct tally *tally, const struct interval *interval, uint64_t cycles,
                             bool shared)
{
        add(&tally->count, 1, shared);
        add(&tally->total, cycles > interval->counted ? cycles - interval->counted : 0, shared);
        add(&tally->runtime, interval->runtime, shared);
        note_largest(&tally->max, cycles);
}

static uint64_t end_innermost(struct thread *thread, struct totals *totals, uint64_t now)
{
        const struct interval *interval = &thread->running[--thread->depth];
        const struct jitdump_timer *timer = interval->timer;
        uint64_t cycles = time_for(thread, timer, now) - interval->start;
        struct interval *enclosing = find_enclosing(thread, timer);

        /* The thread may have moved to a CPU whose counter is a little behind. */
        if (cycles > INT64_MAX)
                cycles = 0;

        /* The time counts now, since the enclosing interval may never be stopped. */
        if (enclosing)
                enclosing->counted += cycles;
        if (timer->role == JITDUMP_TIMER_CALLBACK) {
                charge_compile(thread, cycles);
        } else if (timer->role == JITDUMP_TIMER_COMPILE) {
                thread->compiled += cycles;
                thread->has_compile = true;
                thread->compile_cycles = cycles;
                thread->runtime_cycles = interval->runtime;
        }
        tally_add(&thread->tallies[timer->index], interval, cycles, false);
        tally_add(&totals->timers[timer->index].tally, interval, cycles, true);
        return cycles;
}

PUBLIC uint64_t jitdump_timer_leave(struct jitdump_timer *timer)
{
        struct timing *timing = timing_if_on();

        if (!timer || !timing)
                return 0;

        uint64_t now = stamp_now(timing->clock.kind), cycles = 0;
        struct thread *thread = thread_find(timing);
        if (!thread)
                return 0;

        unsigned level = thread->depth;
        while (level > 0 && thread->running[level - 1].timer != timer)
                level--;
        if (level == 0)
                return 0;

        /* An exception or a longjmp() may have skipped the stops of those within. */
        while (thread->depth >= level)
                cycles = end_innermost(thread, timing->totals, now);
        return cycles;
}

static void read_tally(const struct tally *tally, struct timer_clock *clock,
                       struct jitdump_timer_reading *reading)
{
        double seconds_per_cycle = timer_clock_ns_per_cycle(clock) / NS_PER_S;

        /* In the reverse order of tally_add(), so that the runtime never exceeds the total. */
        reading->max_cycles = atomic_load(&tally->max);
        reading->runtime_cycles = atomic_load(&tally->runtime);
        reading->total_cycles = atomic_load(&tally->total);
        reading->count = atomic_load(&tally->count);
        reading->total_seconds = (double)reading->total_cycles * seconds_per_cycle;
        reading->max_seconds = (double)reading->max_cycles * seconds_per_cycle;
        reading->runtime_seconds = (double)reading->runtime_cycles * seconds_per_cycle;
}

PUBLIC int jitdump_timer_read(const struct jitdump_timer *timer, enum jitdump_timer_scope scope,
                              struct jitdump_timer_reading *reading)
{
        struct timing *timing = atomic_load(&timing_instance);

        if (!reading || reading->size < sizeof(reading->size) ||
            (unsigned)scope > JITDUMP_TIMER_ALL_THREADS)
                return -EINVAL;

        /* The size that goes back tells a newer caller how much is filled in. */
        struct jitdump_timer_reading whole = {
                .size = reading->size < sizeof(whole) ? reading->size : sizeof(whole),
                .clock = timing ? timing->clock.kind : 0,
        };
        if (timer && timing) {
                const struct thread *thread = thread_find(timing);

                if (scope == JITDUMP_TIMER_ALL_THREADS)
                        read_tally(&timing->totals->timers[timer->index].tally, &timing->clock,
                                   &whole);
                else if (thread)
                        read_tally(&thread->tallies[timer->index], &timing->clock, &whole);
        }
        memcpy(reading, &whole, whole.size);
        return 0;
}

PUBLIC int jitdump_timers_fill_statistics(struct jitdump_statistics *statistics)
{
        const uint64_t cycle_zeros = JITDUMP_ZERO_COMPILE_CYCLES | JITDUMP_ZERO_RUNTIME_CYCLES;
        struct timing *timing = timing_if_on();
        const struct thread *thread = thread_find(timing);

        if (!statistics || statistics->size < offsetof(struct jitdump_statistics, zeros) +
                                                      sizeof(statistics->zeros))
                return -EINVAL;
        if (!thread || !thread->has_compile)
                return -ENODATA;

        double ns_per_cycle = timer_clock_ns_per_cycle(&timing->clock);
        bool counted = timing->clock.kind == WIRE_CLOCK_COUNTER;

        statistics->compile_cycles = counted ? thread->compile_cycles : 0;
        statistics->runtime_cycles = counted ? thread->runtime_cycles : 0;
        statistics->compile_ns = (uint64_t)((double)thread->compile_cycles * ns_per_cycle);
        statistics->runtime_ns = (uint64_t)((double)thread->runtime_cycles * ns_per_cycle);
        statistics->zeros = (statistics->zeros & ~cycle_zeros) | (counted ? cycle_zeros : 0) |
                            JITDUMP_ZERO_COMPILE_NS | JITDUMP_ZERO_RUNTIME_NS;
        return 0;
}
