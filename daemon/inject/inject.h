/* SPDX-License-Identifier: MIT */
/* Gives the JIT code in a recording its names. docs/reference/inject.md describes the method. */
#pragma once

#include "inject/summary.h"

struct inject_options {
        const char *input;
        const char *output; /* its ELF files go in a directory of this name and ".jit" */
        struct source_paths paths;
        const struct rangemap *only_pids; /* whose samples are kept; NULL for all */
        bool all;
        bool unwind; /* copies of stacks give way to call chains */
        uid_t owner; /* of what is written; both -1 to leave it ours */
        gid_t group;

        void (*progress)(double fraction); /* may be NULL */
};

/* A zeroed report is empty. */
struct inject_report {
        struct sample_counts *processes; /* those with JIT samples or captures, by pid */
        size_t n_processes;
        enum {
                STACKS_NONE,
                STACKS_UNJUDGED, /* the recording has the kernel's chains, or copies for perf to
                                    unwind */
                STACKS_UNWOUND,
        } stacks;
        struct stack_counts stack_counts; /* of all processes */
        uint32_t copy_size;               /* of each stack */
        struct trace_summary trace;
        struct sources sources;
        uint64_t n_functions;
        uint64_t n_files;       /* of functions */
        struct object *objects; /* those, and the files of inlined and truncation frames */
        size_t n_objects;
        uint64_t clock_error; /* a bound, in nanoseconds */
};

/* The input is never changed, and the output appears whole or not at all. */
int inject(const struct inject_options *options, struct inject_report *ret_report,
           struct error *error);
void inject_report_deinit(struct inject_report *report);
