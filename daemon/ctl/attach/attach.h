/* SPDX-License-Identifier: MIT */
/*
 * Getting a running process captured: what `attach` and `record -p` share. Its runtime's agent is
 * copied to where it can see it, and is handed the daemon's socket.
 */
#pragma once

#include <sys/types.h>

#include "ctl/runtimes/recognize.h"
#include "store/capture-types.h"

struct attach_result {
        const char *runtime; /* NULL if unknown */
        char capture[CAPTURE_ID_SIZE];
        const char *stays;         /* NULL if it is captured without any attaching */
        const char *stack_warning; /* or NULL */
};

/*
 * `daemon_socket` is NULL if no daemon runs. Logs its failure. That is -ENOTTY, logged with
 * `priority`, for an uncaptured process whose runtime has no way in. With `call_stacks`, its agent
 * also reports what only those need, from now on.
 */
int attach_process(pid_t pid, const char *daemon_socket, bool call_stacks, int priority,
                   struct attach_result *ret_result);

/* The same for one that is held already. It leaves -ENOTTY unlogged. */
int attach_target(const struct target *target, const struct recognition *found,
                  const char *daemon_socket, bool call_stacks, struct attach_result *ret_result);

/* Logs and returns a failure of target_init() or recognize_process(). */
int attach_log_closed(pid_t pid, int error);

/* Whether it is a runtime that could be attached to, and is not captured. */
bool attach_is_needed(pid_t pid);
