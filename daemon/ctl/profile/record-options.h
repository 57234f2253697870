/* SPDX-License-Identifier: MIT */
/* The command line of `record`, most of which is perf's and is passed on as it is. */
#pragma once

#include "store/clock.h"

struct record_options {
        const char *output;
        enum clock_kind clock; /* from --clock, or none */
        char **command;        /* NULL with a duration */
        uint64_t duration;     /* in nanoseconds, or 0 */
        const char *pids;      /* from -p, with commas; or NULL */
        bool statistics;

        char **perf_words;
        size_t n_perf_words;

        /* What those words ask for. */
        bool own_clock; /* -k */
        bool call_graphs;
        bool intel_pt;
        bool own_target; /* CPUs or processes, in place of the command */
};

/* Reorders `argv`. Returns false, with an exit status, if `record` has no more to do. */
bool record_options_parse(struct record_options *options, int argc, char **argv, int *ret_status);
