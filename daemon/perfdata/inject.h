/* SPDX-License-Identifier: MIT */
/* Gives the JIT code in a recording its names. docs/inject.md describes the method. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "perfdata/fault.h"

struct inject_options {
        const char *input;
        const char *output; /* its ELF files go in a directory of this name and ".jit" */
        char *const *state_dirs;
        size_t n_state_dirs;
        char *const *captures; /* paths, used whether or not they can be shown to belong */
        size_t n_captures;
        bool all;
        uid_t owner; /* of what is written; both -1 to leave it ours */
        gid_t group;

        void (*progress)(double fraction); /* may be NULL */
};

enum sample_outcome {
        SAMPLE_NAMED,
        SAMPLE_INFERRED,   /* named, though just before the runtime reported the code */
        SAMPLE_UNCAPTURED, /* the process has no capture or dump that can be used */
        SAMPLE_UNREPORTED, /* nothing had been reported at the address */
        SAMPLE_UNLOADED,   /* the code that had been there was gone */
        SAMPLE_OUTCOME_COUNT,
};

struct inject_process {
        uint32_t pid;
        uint64_t samples[SAMPLE_OUTCOME_COUNT]; /* those in JIT memory */
        uint64_t uncertain; /* of the named: code changed there within the clocks' error */
};

struct inject_report {
        struct inject_process *processes; /* those with JIT samples or captures, by pid */
        size_t n_processes;
        char **sources; /* the paths of the captures and dumps that were used */
        size_t n_sources;
        char **notes; /* sentences on what was left out, or is doubtful */
        size_t n_notes;
        uint64_t n_functions;
        uint64_t n_files;
        uint64_t clock_error; /* a bound, in nanoseconds */
};

/* The input is never changed, and the output appears whole or not at all. */
int inject(const struct inject_options *options, struct inject_report *ret_report,
           struct fault *fault);
void inject_report_deinit(struct inject_report *report);
