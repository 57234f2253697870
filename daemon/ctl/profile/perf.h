/* SPDX-License-Identifier: MIT */
/*
 * Stock perf, as `record` uses it. Failures are logged.
 *
 * perf is attached to the command rather than made its parent: as a parent it ends the command at
 * the first Ctrl-C, changes its PATH, and mixes its own exit status with the command's.
 */
#pragma once

#include "ctl/launch/child.h"
#include "ctl/profile/record-options.h"

#define PERF_PARANOID_PATH "/proc/sys/kernel/perf_event_paranoid"
/* The highest at which users may profile their own processes. */
#define PERF_PARANOID_UNPRIVILEGED 2

/* A zeroed one is not recording. */
struct perf {
        struct child child;
        int lifeline; /* perf records for as long as this is open */
};

/* Whether the kernel would allow this recording, and whether it could go with a TSC dump. */
int perf_check(const struct record_options *options, bool *ret_converts_tsc);

/* Returns once `pid` is being recorded. `monotonic` adds that clock to the options. */
int perf_start(struct perf *perf, const struct record_options *options, bool monotonic, pid_t pid,
               const char *path);

/* Returns after `duration` nanoseconds; sooner if interrupted, or if perf's processes end. */
int perf_await(const struct perf *perf, uint64_t duration);

/* Succeeds if the recording is whole. */
int perf_finish(struct perf *perf);
void perf_deinit(struct perf *perf);
