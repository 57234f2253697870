/* SPDX-License-Identifier: MIT */
/* How far a hardware trace can be decoded exactly. Times are in nanoseconds. */
#pragma once

#include "inject/hits.h"
#include "perfdata/trace.h"

/* Changes to code whose times are known only within windows. */
struct windowed {
        uint64_t count;
        uint64_t time; /* that any of the windows touches */
};

struct traced_process {
        uint32_t pid;
        uint64_t time; /* of the recording that it lived in; the others are parts of this */
        uint64_t n_functions, n_stubs; /* versions of them that are mapped */
        uint64_t
                n_fast_reuses; /* addresses whose code the runtime changed too fast for the trace */
        uint64_t unknown_time; /* in which any of its code was unknown */
        uint64_t watched_time;
        struct windowed patches, stub_changes;
};

/* Zeroed, it says that there is no trace. */
struct trace_summary {
        bool present;
        uint64_t size, n_losses;
        struct trace_clock clock;
        struct traced_process *processes; /* those with JIT memory or captures, by pid */
        size_t n_processes;
};

void trace_summary_init(struct trace_summary *summary, const struct header *header,
                        const struct processes *processes, const struct hits *hits);
