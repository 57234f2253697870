/* SPDX-License-Identifier: MIT */
/* Somebody else's process, held so that its pid cannot come to mean another. Callers log errors. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* A zeroed one is none. */
struct target {
        pid_t pid;
        pid_t process;   /* differs if `pid` is a thread's */
        pid_t inner_pid; /* in its own pid namespace */
        uid_t uid;       /* effective, as we see them */
        gid_t gid;
        uint64_t capabilities; /* effective, in our user namespace */
        uint64_t start_ticks;
        int pidfd;
        int proc_fd; /* /proc/PID */
        int root_fd;
};

/* Reads a pid in decimal, and returns what follows it; or NULL. */
const char *target_parse_pid(const char *text, pid_t *ret_pid);

/* Fails with -ESRCH, or with -EACCES for one that the caller may not look into. */
int target_init(struct target *target, pid_t pid);
void target_deinit(struct target *target);

struct own_rights {
        gid_t *groups; /* NULL if they were not dropped */
        size_t n_groups;
        uint64_t capabilities;
};

/* Until the end of the scope, files are used with the target's uid, gid and capabilities alone. */
#define AS_TARGET(target)                                                                          \
        __attribute__((cleanup(target_leave), unused)) struct own_rights as_target_ =              \
                target_enter(target)
struct own_rights target_enter(const struct target *target);
void target_leave(const struct own_rights *rights);

/* These return a descriptor. The path cannot lead out of its root. The first is done AS_TARGET. */
int target_open(const struct target *target, const char *path, int flags);
int target_open_as_caller(const struct target *target, const char *path, int flags);

/* Returns a stream socket. Fails with -EPERM if another process than the target listens there. */
int target_connect(const struct target *target, const char *path);

/* Whether it maps a file whose base name fits this pattern, deleted or not. */
bool target_maps(const struct target *target, const char *name);

/* The first mapped path that an fnmatch() pattern fits, as a new string; or NULL. */
char *target_find_mapping(const struct target *target, const char *pattern);

/* Appends as much as it can of a file of /proc/PID. */
void target_read(const struct target *target, const char *file, struct buffer *buffer);

/* What follows `key`, such as "State:", in its status file, as a new string; or NULL. */
char *target_status(const struct target *target, const char *key);

/* A variable of the environment that it started with, as a new string; or NULL. */
char *target_getenv(const struct target *target, const char *name);

/* A process's arguments as a shell command, in a new string; or NULL. */
char *target_command(pid_t pid);

bool target_has_thread(const struct target *target, const char *name);
