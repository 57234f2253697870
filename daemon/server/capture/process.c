/* SPDX-License-Identifier: MIT */
#include "server/capture/process.h"

#include <sys/pidfd.h>

#include "base/cleanup.h"
#include "base/now.h"

bool process_has_exited(const struct process *process)
{
        return process->pidfd < 0 || proc_has_exited(process->pidfd);
}

/* The status comes second: a process that had memory then also had it before. */
static int read_credentials(pid_t pid, struct proc_credentials *ret_credentials,
                            struct proc_status *ret_status)
{
        int r = proc_read_credentials(pid, ret_credentials);

        return r < 0 ? r : proc_read_status(pid, ret_status);
}

int process_init(struct process *process, pid_t pid)
{
        struct proc_status status;

        *process = (struct process){ .pid = pid, .pidfd = pidfd_open(pid, 0) };
        if (process->pidfd < 0)
                return errno == EINVAL || errno == ENOENT ? -ESRCH : negative_errno();

        int r = proc_read_start_ticks(pid, &process->start_ticks);
        if (r == 0)
                r = read_credentials(pid, &process->credentials, &status);
        if (r == 0) {
                process->inner_pid = status.inner_pid;
                process->credentials.dumpable |= !status.has_memory;
                process->monotonic_offset = proc_monotonic_offset(pid);
        }
        if (process_has_exited(process))
                r = -ESRCH;
        if (r < 0)
                process_deinit(process);
        return r;
}

void process_init_gone(struct process *process, pid_t pid,
                       const struct proc_credentials *credentials)
{
        *process = (struct process){
                .pid = pid,
                .inner_pid = pid,
                .pidfd = -1,
                .credentials = *credentials,
        };
}

void process_deinit(struct process *process)
{
        closep(&process->pidfd);
}

bool process_began_after(const struct process *process, uint64_t time)
{
        uint64_t tick = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
        uint64_t monotonic = now_ns(CLOCK_MONOTONIC);
        uint64_t suspended = now_ns(CLOCK_BOOTTIME) - monotonic;

        return process->start_ticks * tick > time + suspended;
}

uint64_t process_age(const struct process *process)
{
        uint64_t tick = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);

        return excess_u64(now_ns(CLOCK_BOOTTIME), (process->start_ticks + 1) * tick);
}

static bool same_credentials(const struct proc_credentials *a, const struct proc_credentials *b)
{
        return a->uid == b->uid && a->gid == b->gid && a->dumpable == b->dumpable;
}

bool process_changed_credentials(const struct process *process)
{
        struct proc_credentials now;
        struct proc_status status;

        if (process->pidfd < 0 || proc_read_credentials(process->pid, &now) < 0 ||
            same_credentials(&now, &process->credentials))
                return false;

        /* It may only be exiting, or its pid may be another's by now. */
        return read_credentials(process->pid, &now, &status) == 0 && status.has_memory &&
               !same_credentials(&now, &process->credentials) && !process_has_exited(process);
}
