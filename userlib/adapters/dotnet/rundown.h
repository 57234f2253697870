/* SPDX-License-Identifier: MIT */
/*
 * The code that exists already. The runtime lists it, in a "rundown", only at the end of a trace
 * that goes to a stream, so the agent asks for one on its own process's diagnostics socket.
 */
#pragma once

#include "method.h"

/* Never on the runtime's diagnostics thread, which has to answer. 0 or a negative errno value. */
int rundown_list(void (*visit)(const struct method *method));

/* For tdestroy(), on a tree that does not own its keys. */
static inline void tree_keep_key(void *key)
{
}
