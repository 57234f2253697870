/* SPDX-License-Identifier: MIT */
#pragma once

#include <errno.h>
#include <stdint.h>

#define N_ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

#define EXIT_USAGE 2

/* 2^64 over the golden ratio: a product with it spreads each bit over all higher ones. */
#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* <sys/queue.h> has no loop that allows removal. */
#define TAILQ_FOREACH_SAFE(item, head, link, next)                                                 \
        for ((item) = TAILQ_FIRST(head); (item) && ((next) = TAILQ_NEXT(item, link), 1);           \
             (item) = (next))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
        return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
        return a > b ? a : b;
}

/* Stops at UINT64_MAX. */
static inline uint64_t sum_u64(uint64_t a, uint64_t b)
{
        return a + min_u64(b, UINT64_MAX - a);
}

/* By how much `a` is above `b`, or 0. */
static inline uint64_t excess_u64(uint64_t a, uint64_t b)
{
        return a > b ? a - b : 0;
}

static inline uint64_t distance_u64(uint64_t a, uint64_t b)
{
        return a > b ? a - b : b - a;
}

/* For qsort(). */
static inline int compare_u64(uint64_t a, uint64_t b)
{
        return (a > b) - (a < b);
}

static inline int compare_u64_at(const void *a, const void *b)
{
        return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Defines a comparison for qsort() and its kin, of two of `type` by one unsigned member. */
#define DEFINE_COMPARE(name, type, member)                                                         \
        static int name(const void *a, const void *b)                                              \
        {                                                                                          \
                return compare_u64(((const type *)a)->member, ((const type *)b)->member);          \
        }

/* `alignment` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
        return (value + alignment - 1) & ~(alignment - 1);
}

/* -errno, in a form that the analyzer knows to be negative. */
static inline int negative_errno(void)
{
        int r = -errno;

        return r < 0 ? r : -EIO;
}
