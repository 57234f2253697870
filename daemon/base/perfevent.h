/* SPDX-License-Identifier: MIT */
/* A perf event that counts nothing, by which to ask the kernel about perf. Nothing here logs. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

/* For one thread. Fills in the size, type and config, and returns a descriptor. */
int perf_event_open_dummy_for(pid_t tid, struct perf_event_attr attributes);

/* For the calling thread. */
int perf_event_open_dummy(struct perf_event_attr attributes);
