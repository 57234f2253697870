/* SPDX-License-Identifier: MIT */
/* The .NET agent's life. It prints nothing, and whatever fails in it, the runtime goes on. */
#pragma once

#include "clr.h"

/* For each attach, on the diagnostics thread. Only the first succeeds; agent_start() follows. */
hresult agent_attach(struct clr_object *runtime, const char *argument);

/* Once the runtime delivers events to the profiler. */
void agent_start(void);

void agent_stop(void);
