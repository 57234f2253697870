/* SPDX-License-Identifier: MIT */
/* The stock runtimes, and what jitdumpctl and the preload adapter must agree on about them. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "libc/libc.h"

/*
 * Each by the name that its captures have. It has a descriptor in daemon/ctl/runtimes/NAME.c, and
 * one in preload/NAME.c. In a process that holds several, the first counts.
 */
#define STOCK_RUNTIMES(RUNTIME)                                                                    \
        RUNTIME(jvm)                                                                               \
        RUNTIME(dotnet)                                                                            \
        RUNTIME(node)                                                                              \
        RUNTIME(deno)                                                                              \
        RUNTIME(bun)                                                                               \
        RUNTIME(erlang)                                                                            \
        RUNTIME(php)                                                                               \
        RUNTIME(postgresql)                                                                        \
        RUNTIME(julia)                                                                             \
        RUNTIME(qemu)                                                                              \
        RUNTIME(ruby)                                                                              \
        RUNTIME(dart)                                                                              \
        RUNTIME(numba)                                                                             \
        RUNTIME(python)                                                                            \
        RUNTIME(llvm)                                                                              \
        RUNTIME(mono)                                                                              \
        RUNTIME(pypy)                                                                              \
        RUNTIME(luajit)                                                                            \
        RUNTIME(pcre2)

#define PRELOAD_STEM "libjitdump-preload"
#define JVM_AGENT "libjitdump-jvm" ADAPTER_SUFFIX
#define JVM_CALL_STACKS_OPTION "call-stacks"
#define ITT_STEM "libjitdump-itt"
#define ITT_VARIABLE "INTEL_JIT_PROFILER64"
#define LLI_PROGRAMS "lli", "lli-[0-9]*"
#define QEMU_PROGRAMS "qemu-!(system*|kvm|ga|img|io|nbd|storage-daemon|*-helper)"
#define NUMBA_LIBRARY "libllvmlite.so"
#define PYTHON_FIRST_MINOR_WITH_JITDUMP 13

#define STATISTICS_VARIABLE "JITDUMP_STATISTICS"
#define CALL_STACKS_VARIABLE "JITDUMP_CALL_STACKS"

static inline bool variable_is_on(const char *name)
{
        const char *value = getenv(name);

        return value && *value && strcmp(value, "0") != 0;
}

static inline bool itt_collector_is_ours(void)
{
        return strstr(getenv(ITT_VARIABLE) ?: "", ITT_STEM);
}

static inline bool statistics_are_wanted(void)
{
        return variable_is_on(STATISTICS_VARIABLE);
}
