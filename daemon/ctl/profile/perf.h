/* SPDX-License-Identifier: MIT */
/*
 * Stock perf, as `record` uses it. Failures are logged.
 *
 * perf is attached to the command rather than made its parent: as a parent it ends the command at
 * the first Ctrl-C, changes its PATH, and mixes its own exit status with the command's.
 */
#pragma once

#include <stdint.h>

#include "ctl/process/child.h"
#include "ctl/profile/roster.h"

/* All of perf record's, so that a cluster such as -gF99 is taken apart as perf does it. */
#define PERF_RECORD_LETTERS "abBc:C:dD:e:F:gG:hI::ij:k:m:Nno:Pp:qRr:S::st:Tu:vWz::"

/* The highest kernel.perf_event_paranoid at which users may profile their own processes. */
#define PERF_PARANOID_UNPRIVILEGED 2

/* The most of a stack that fits a sample. */
#define PERF_STACK_BYTES_MAX 65528U
#define PERF_STACK_BYTES_MAX_TEXT "65528"

/* The user's words for perf, and what they ask for. */
struct perf_options {
        char **words;
        size_t n_words;

        bool own_clock; /* -k */
        bool call_graphs;
        bool own_call_graph; /* its mode is given */
        bool own_rate;       /* -F or -c, or an event that is no measure of time */
        bool own_buffers;    /* -m */
        bool intel_pt;
        bool timeless; /* its trace has no TSC packets */
        bool filtered; /* to some addresses */
        bool snapshots;
        bool per_thread;
        bool no_inherit;
        bool own_target;       /* CPUs or processes, in place of the command */
        struct roster *roster; /* from -p; it is brought up to date as perf starts */
};

/* For the values of -e and of --filter. */
void perf_note_events(struct perf_options *options, const char *text);
void perf_note_filter(struct perf_options *options, const char *text);

/* Whether -g has perf copy stacks, for us to unwind. */
bool perf_copies_stacks(const struct perf_options *options);

/* A zeroed one is not recording. */
struct perf {
        struct child child;
        bool snapshots; /* our SIGUSR2 is for it */
        int lifeline;   /* perf records for as long as this is open */
};

/* kernel.perf_event_paranoid, or 0 if it cannot be read. */
int perf_paranoia(void);

/* Whether the kernel would allow this recording, and whether it could go with a TSC dump. */
int perf_check(bool intel_pt, bool *ret_converts_tsc);

/* Returns once it records. `pid` is the command's, or 0. `monotonic` adds that clock to the
 * options. */
int perf_start(struct perf *perf, const struct perf_options *options, bool monotonic, pid_t pid,
               const char *path);

/* Returns after `duration` nanoseconds; sooner if interrupted, or if perf's processes end. */
int perf_await(const struct perf *perf, uint64_t duration);

/* Succeeds if the recording is whole. No signal that we get reaches perf meanwhile. */
int perf_finish(struct perf *perf);
void perf_deinit(struct perf *perf);
