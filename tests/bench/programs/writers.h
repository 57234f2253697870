/* SPDX-License-Identifier: MIT */
/* The ways of reporting a function that the benchmarks compare. Files go in the working directory.
 */
#pragma once

#include <stddef.h>

#define FUNCTION_NAME "int64 [Benchmark] Program::Compute(int32)[Tier1]"
_Static_assert(sizeof(FUNCTION_NAME) == 48 + 1, "the workload's name");

/* Each ends the program if a function is not taken. */
struct writer {
        const char *name;
        void (*open)(void);
        void (*load)(const char *name, const void *code, size_t size); /* from any thread */
        void (*flush)(void);
};

const struct writer *writer_find(const char *name);

extern const struct writer writer_ring, writer_cold_ring;
extern const struct writer writer_lttng __attribute__((weak));
