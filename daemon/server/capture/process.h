/* SPDX-License-Identifier: MIT */
/* Who a process is, from the kernel alone. */
#pragma once

#include "base/proc.h"

struct process {
        pid_t pid;
        pid_t inner_pid;
        int pidfd;            /* -1 for one that is gone */
        uint64_t start_ticks; /* 0 likewise */
        struct proc_credentials credentials;
        int64_t monotonic_offset;
};

/* All that it finds is of one process, even if the pid is reused meanwhile. Fails with -ESRCH. */
int process_init(struct process *process, pid_t pid);
void process_init_gone(struct process *process, pid_t pid,
                       const struct proc_credentials *credentials);
void process_deinit(struct process *process);

/* `time` is CLOCK_MONOTONIC. The answer is no within a tick of the start. */
bool process_began_after(const struct process *process, uint64_t time);

/* How long ago it began, at least. */
uint64_t process_age(const struct process *process);

bool process_has_exited(const struct process *process);
bool process_changed_credentials(const struct process *process);
