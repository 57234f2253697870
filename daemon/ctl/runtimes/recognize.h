/* SPDX-License-Identifier: MIT */
/* Which stock runtime a live process is, and what would capture it. Nothing here logs. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* In a process that holds several, the first of these counts. */
enum runtime_kind {
        RUNTIME_UNKNOWN,
        RUNTIME_JVM,
        RUNTIME_DOTNET,
        RUNTIME_NODE,
        RUNTIME_ERLANG,
        RUNTIME_PHP,
        RUNTIME_LLVM,
        RUNTIME_PYTHON,
        RUNTIME_LUAJIT,
};

struct recognition {
        enum runtime_kind kind;
        const char *name;     /* "jvm", "dotnet", ..., as captures have it; NULL if unknown */
        const char *title;    /* for a sentence: "a JVM"; NULL if unknown */
        const char *obstacle; /* a clause on why nothing can capture it, or NULL */
        const char *proviso;  /* a clause on what else the user must see to, or NULL */
        bool attachable;
        bool maps_own_dump; /* it has mapped a jitdump of its pid that is in no capture */
};

/*
 * Judges by the files that the process has mapped as code. An unknown runtime is no failure. Fails
 * with -ESRCH, or with -EACCES for a process that the caller may not look into.
 */
int recognize_process(pid_t pid, struct recognition *ret_recognition);

/* For a process that has gone, all that is left is the name of its command, which may be NULL. */
void recognize_command(const char *command, struct recognition *ret_recognition);

/*
 * The shell command that would capture it, as a new string. It says COMMAND where the process no
 * longer shows how it was started. `pid` is 0 for one that has gone. NULL if there is an obstacle,
 * or no memory.
 */
char *recognize_remedy(pid_t pid, const struct recognition *recognition);
