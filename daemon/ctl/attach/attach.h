/* SPDX-License-Identifier: MIT */
/*
 * Loading an agent into a process that already runs. What differs between runtimes is a
 * `struct attach_runtime`. The rest is common: the agent is copied to where the process can see it,
 * and is handed the daemon's socket (userlib/adapters/agent/handover.h). Failures are logged.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

struct attach_target {
        pid_t pid;
        pid_t inner_pid; /* in its own pid namespace */
        uid_t uid;       /* effective, as we see them */
        gid_t gid;
        uint64_t start_ticks;
        int pidfd;
        int proc_fd; /* /proc/PID, which never comes to mean another process */
        int root_fd;
};

struct attach_request {
        /*
         * The agent, as the target sees it. If `resident`, the target has it loaded already and the
         * file may be gone, so this is its soname, by which dlopen() finds that copy.
         */
        const char *library;
        bool resident;
        const char *argument; /* for handover_begin(); ASCII, under 128 bytes */
};

struct attach_runtime {
        const char *name;  /* as in `jitdumpctl list` */
        const char *agent; /* its file among the adapters, and its soname */
        const char *stays; /* what remains in the process, to follow "stays loaded: " */

        /* Makes sure what the target is, and that it allows attach. Changes nothing in it. */
        int (*check)(const struct attach_target *target);

        /*
         * Has the target load the agent, which may call handover_begin() before this returns or
         * soon after. Runs in a child process with the target's uid and gid, which is killed if it
         * takes too long, so it may block.
         */
        int (*load)(const struct attach_target *target, const struct attach_request *request);

        /* Why call stacks will be broken, with the remedy; or NULL. The member may be NULL too. */
        const char *(*stack_warning)(const struct attach_target *target);
};

extern const struct attach_runtime attach_jvm, attach_dotnet;

/* Fails for a process that is gone or not the caller's. */
int attach_target_init(struct attach_target *target, pid_t pid);
void attach_target_deinit(struct attach_target *target);

/*
 * The rest log nothing. Paths are the target's: they cannot lead out of its root, and are opened
 * with its uid and gid.
 */

struct own_groups {
        gid_t *ids; /* NULL if they were not dropped */
        size_t count;
};

/* Until the end of the scope, files are reached and made with the target's uid and gid alone. */
#define AS_TARGET(target)                                                                          \
        __attribute__((cleanup(attach_target_leave), unused)) struct own_groups as_target_ =       \
                attach_target_enter(target)
struct own_groups attach_target_enter(const struct attach_target *target);
void attach_target_leave(const struct own_groups *groups);

/* Returns a descriptor. */
int attach_target_open(const struct attach_target *target, const char *path, int flags);

/* Returns a stream socket. Fails with -EPERM if another process than the target listens there. */
int attach_target_connect(const struct attach_target *target, const char *path);

/* Whether it maps a file of this base name, deleted or not: 1 or 0. */
bool attach_target_maps(const struct attach_target *target, const char *name);

/* The first mapped path that an fnmatch() pattern fits, as a new string; or NULL. */
char *attach_target_find_mapping(const struct attach_target *target, const char *pattern);

/* Appends a file of /proc/PID. */
int attach_target_read(const struct attach_target *target, const char *file, struct buffer *buffer);

/* What follows `key`, such as "State:", in its status file, as a new string; or NULL. */
char *attach_target_status(const struct attach_target *target, const char *key);

/* A variable of the environment that it started with, as a new string; or NULL. */
char *attach_target_getenv(const struct attach_target *target, const char *name);
