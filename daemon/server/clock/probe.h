/* SPDX-License-Identifier: MIT */
/*
 * Only a perf event tells whether perf can convert the TSC, and Debian's kernels refuse one to a
 * daemon without CAP_SYS_ADMIN. So a privileged step before the start leaves the answer in a file
 * beside the control socket.
 */
#pragma once

#include "store/counter.h"

/* Logs. */
int probe_save(const char *control_path);

/* Asks the kernel, or if it refuses, that file. Only the file has an anchor; else it is zeroed. */
void probe_counter(const char *control_path, struct counter_facts *ret_facts,
                   struct anchor *ret_perf_anchor);
