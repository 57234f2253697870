/* SPDX-License-Identifier: MIT */
/*
 * What /proc tells any user about a process. None of these files needs the process's mmap lock, so
 * reading them does not wait for it. A process that is gone gives -ESRCH. Nothing here logs.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct proc_credentials {
        uid_t uid; /* effective */
        gid_t gid;
        bool dumpable; /* always true for root, for whom /proc shows no difference */
};

struct proc_status {
        pid_t process; /* differs from the pid that was asked about if that is a thread's */
        pid_t parent;
        pid_t inner_pid; /* in the process's own pid namespace */
        bool has_memory; /* false once its main thread is exiting */
        bool has_seccomp;
};

/* Two calls of stat(). A process without memory looks non-dumpable. */
int proc_read_credentials(pid_t pid, struct proc_credentials *ret_credentials);

int proc_read_status(pid_t pid, struct proc_status *ret_status);

/* In clock ticks since boot. A zombie counts as gone. */
int proc_read_start_ticks(pid_t pid, uint64_t *ret_ticks);

/* 1 if it has not called exec since it was forked, else 0. */
int proc_is_mere_fork(pid_t pid);

/* Whose pidfd this is. Fails with -EBADF for any other descriptor. */
int proc_read_pidfd(int fd, pid_t *ret_pid);

bool proc_has_exited(int pidfd);

int proc_read_command(pid_t pid, char *command, size_t size);
int proc_read_cgroup(pid_t pid, char *cgroup, size_t size);

/* How far the process's CLOCK_MONOTONIC is ahead of the initial time namespace's. */
int64_t proc_monotonic_offset(pid_t pid);

/* Whether it lives, in another mount namespace than ours or in one that we may not look at. */
bool proc_may_have_own_mounts(pid_t pid);

/*
 * Any file of the process, or NULL and errno. Unlike all of the above, reading "maps", "cmdline" or
 * "environ" can wait for the process, which the daemon's loop must not.
 */
FILE *proc_fopen(pid_t pid, const char *file);
FILE *proc_fopen_path(const char *path);
