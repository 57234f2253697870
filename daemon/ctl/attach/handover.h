/* SPDX-License-Identifier: MIT */
/* The tool's side of a handover: the agent is loaded, gets the daemon's socket, and answers. */
#pragma once

#include "adapters/agent/handover-wire.h"
#include "ctl/runtimes/recognize.h"

/* The answer's strings are terminated, but are the target's words. Logs its failure. */
int handover_run(const struct target *target, const struct recognition *found,
                 const char *daemon_socket, const char *option, struct handover_answer *ret_answer);
