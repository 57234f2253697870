/* SPDX-License-Identifier: MIT */
/* The library's dealings with the machine, done so that the runtime around it notices nothing. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>
#include <time.h>

#include "wire.h"

#define N_ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

#ifdef __x86_64__
#define IS_X86_64 true
#else
#define IS_X86_64 false
#endif

#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

static inline uint64_t clock_ns(clockid_t clock)
{
        struct timespec now;

        clock_gettime(clock, &now);
        return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

#if defined(__x86_64__) || defined(__i386__)
#define BEST_CLOCK WIRE_CLOCK_COUNTER
static inline uint64_t counter_read(void)
{
        return __builtin_ia32_rdtsc();
}
#elif defined(__aarch64__)
#define BEST_CLOCK WIRE_CLOCK_COUNTER
static inline uint64_t counter_read(void)
{
        uint64_t ticks;

        /* Without the barrier the read may be taken long before its place. */
        __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
}
#else
#define BEST_CLOCK WIRE_CLOCK_MONOTONIC
static inline uint64_t counter_read(void)
{
        return 0;
}
#endif

static inline uint64_t stamp_now(enum wire_clock clock)
{
        return clock == WIRE_CLOCK_COUNTER ? counter_read() : clock_ns(CLOCK_MONOTONIC);
}

/* Roughly 50 ms on that clock. */
uint64_t stamp_while(enum wire_clock clock);

/* Begins each function that makes system calls: it keeps errno, and defers cancellation. */
#define UNNOTICED                                                                                  \
        __attribute__((cleanup(caller_state_restore), unused)) struct caller_state caller_state_ = \
                caller_state_save()

struct caller_state {
        int error;
        int cancel_state;
};

struct caller_state caller_state_save(void);
void caller_state_restore(const struct caller_state *state);

/* How long one call may wait in all. The clock starts at its first wait. */
struct patience {
        uint64_t duration;
        uint64_t deadline;
};

/* Nanoseconds; 0 once it has run out. */
uint64_t patience_left(struct patience *patience);

/* Sleeps while the word, which may be shared, is 1: for `timeout` ns, or 10 ms at most. */
void futex_nap(_Atomic uint32_t *word, uint64_t timeout);

/* A descriptor that the runtime may close or reuse behind our back. A zeroed one is closed. */
struct descriptor {
        int fd;
        dev_t device;
        ino_t inode;
        bool open;
};

/* Takes `fd` over, and moves it off the standard streams if the runtime had closed those. */
int descriptor_adopt(struct descriptor *descriptor, int fd);

/* The number, or -1 if it is no longer ours. */
int descriptor_get(const struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);

/* A one-way hash under a key that lasts from exec to exec. Never 0. */
uint64_t image_hash(uint64_t first, uint64_t second);
