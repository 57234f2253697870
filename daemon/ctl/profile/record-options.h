/* SPDX-License-Identifier: MIT */
/* The command line of `record`, most of which is perf's and is passed on as it is. */
#pragma once

#include "ctl/cli/verb.h"
#include "store/clock.h"

/* All of perf record's, so that a cluster such as -gF99 is taken apart as perf does it. */
#define RECORD_PERF_LETTERS "abBc:C:dD:e:F:gG:hI::ij:k:m:Nno:Pp:qRr:S::st:Tu:vWz::"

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

extern const struct verb_option record_option_table[];

/* What that table has gathered, and the `words` that were left. Returns 0 or EXIT_USAGE. */
int record_options_finish(char **words, struct record_options *ret_options);
