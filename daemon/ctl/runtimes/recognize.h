/* SPDX-License-Identifier: MIT */
/* Which stock runtime a live process is, and what would capture it. Nothing here logs. */
#pragma once

#include "ctl/runtimes/runtime.h"

#define SECCOMP_OBSTACLE "its seccomp filter might kill it for connecting to the daemon"
#define NO_MUSL_ADAPTERS                                                                           \
        "it uses musl, and the adapters for that are missing, as in a build without musl-gcc"

struct recognition {
        const struct runtime *runtime; /* for an unknown one, all its members are zero */
        const char *obstacle;          /* a clause on why nothing can capture it, or NULL */
        const char *failure;           /* a clause on why `run` has not captured it, or NULL */
        bool under_run;       /* it has the set-up of `run`, so a new start would change nothing */
        bool locked_in;       /* it has stayed away from the daemon, for SECCOMP_OBSTACLE */
        bool for_call_stacks; /* the caller's to set: the remedy is to give those too */
        bool maps_own_dump;   /* it has mapped a jitdump of its pid that is in no capture */
        bool has_reported;    /* it has mapped any jitdump of its pid, and no empty one */
        bool has_jit_memory;
        bool has_musl;
        bool lacks_musl_adapter; /* none is installed; told of an unknown runtime too */
};

/*
 * Judges by the files that the process has mapped as code. An unknown runtime is no failure. One
 * that has gone (-ESRCH), or that the caller may not look into (-EACCES), is unknown too.
 */
int recognize_process(pid_t pid, struct recognition *ret_recognition);

/* Whether it is a part of its runtime that never makes code. */
bool recognize_is_helper(pid_t pid, const struct recognition *recognition);

/* Whether it is under `run`, makes no code itself, and has descendants that may. */
bool recognize_is_master(pid_t pid, const struct recognition *recognition);

/* How many bytes of its JIT memory are resident. The kernel walks all its page tables for this. */
uint64_t recognize_resident_code(pid_t pid);

/* For a process that has gone, all that is left is the name of its command, which may be NULL. */
void recognize_command(const char *command, struct recognition *ret_recognition);

/*
 * The shell command that would capture it, as a new string. It says COMMAND where the process no
 * longer shows how it was started. `pid` is 0 for one that has gone. NULL if there is an obstacle,
 * or if it is under `run` and cannot be attached to.
 */
char *recognize_remedy(pid_t pid, const struct recognition *recognition);
