/* SPDX-License-Identifier: MIT */
/* The .NET agent's life. It prints nothing, and whatever fails in it, the runtime goes on. */
#pragma once

#include "clr.h"

/* For each attach, on the diagnostics thread. Only the first succeeds; agent_start() follows. */
hresult agent_attach(struct clr_info *runtime, const char *argument);

/* The callbacks for when the runtime delivers events to the profiler, and for its end. */
hresult agent_start(void);
hresult agent_stop(void);
