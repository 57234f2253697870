/* SPDX-License-Identifier: MIT */
/*
 * Attaching to the JVMs and .NET processes among many. Even a look at a process can hang, so each
 * gets a worker process and a deadline, and none can hold up the others.
 */
#pragma once

#include "ctl/attach/attach.h"

#define ATTEMPT_DEADLINE_S 30

enum attempt_outcome {
        ATTEMPT_FAILED,
        ATTEMPT_SKIPPED,  /* it is closed to the caller, or has ended */
        ATTEMPT_CAPTURED, /* already */
        ATTEMPT_ATTACHED,
};

struct attempt {
        pid_t pid;
        uid_t uid;
        char command[16];
        enum attempt_outcome outcome;
        struct attach_result result;
        char message[1024]; /* why it is not attached to; after a success, warnings */
};

/* A zeroed one is empty. */
struct attempts {
        struct attempt *all; /* by pid; other programs have none */
        size_t n_all;
};

/*
 * These fail only if they are cut short, which they log. The attempts so far are there even then.
 * The second takes every process in sight.
 */
int attempts_make(struct attempts *attempts, const pid_t *pids, size_t n_pids,
                  const char *daemon_socket, bool call_stacks);
int attempts_make_all(struct attempts *attempts, const char *daemon_socket, bool call_stacks);
void attempts_deinit(struct attempts *attempts);

const struct attempt *attempts_find(const struct attempts *attempts, pid_t pid);
