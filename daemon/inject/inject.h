/* SPDX-License-Identifier: MIT */
/* Gives the JIT code in a recording its names. docs/inject.md describes the method. */
#pragma once

#include "inject/hits.h"

struct inject_options {
        const char *input;
        const char *output; /* its ELF files go in a directory of this name and ".jit" */
        struct source_paths paths;
        bool all;
        uid_t owner; /* of what is written; both -1 to leave it ours */
        gid_t group;

        void (*progress)(double fraction); /* may be NULL */
};

/* A zeroed report is empty. */
struct inject_report {
        struct sample_counts *processes; /* those with JIT samples or captures, by pid */
        size_t n_processes;
        struct sources sources;
        uint64_t n_functions;
        uint64_t n_files;
        uint64_t clock_error; /* a bound, in nanoseconds */
};

/* The input is never changed, and the output appears whole or not at all. */
int inject(const struct inject_options *options, struct inject_report *ret_report,
           struct error *error);
void inject_report_deinit(struct inject_report *report);
