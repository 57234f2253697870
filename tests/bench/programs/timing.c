/* SPDX-License-Identifier: MIT */
#include "timing.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

double seconds_now(void)
{
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double ticks_per_ns(void)
{
        static double rate;

        if (rate == 0) {
                double began = seconds_now();
                uint64_t first = ticks();

                while (seconds_now() - began < 0.005)
                        continue;
                rate = (double)(ticks() - first) / (seconds_now() - began) / 1e9;
        }
        return rate;
}

void *allocate(size_t size)
{
        void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

        if (memory == MAP_FAILED)
                err(1, "mmap");
        return memory;
}

static int compare(const void *left, const void *right)
{
        uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

        return (a > b) - (a < b);
}

void print_distribution(uint64_t *durations, size_t count)
{
        double rate = ticks_per_ns(), sum = 0;

        qsort(durations, count, sizeof(*durations), compare);
        for (size_t i = 0; i < count; i++)
                sum += (double)durations[i];

        size_t median = count / 2, p99 = count * 99 / 100, p999 = count * 999 / 1000;
        printf("{\"mean\": %.1f, \"median\": %.1f, \"p99\": %.1f, \"p99.9\": %.1f}\n",
               sum / (double)count / rate, (double)durations[median] / rate,
               (double)durations[p99] / rate, (double)durations[p999] / rate);
}
