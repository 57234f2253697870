/* SPDX-License-Identifier: MIT */
/* The agent beside us, which .NET loads as a profiler. It knows each thread's latest compile. */
#pragma once

#include <sys/uio.h>

#include "dump.h"

/* Before .NET starts. Without the agent, the others give nothing. */
void dotnet_agent_load(void);

/* The metadata token, or 0. */
uint32_t dotnet_agent_token(void);

/* The DEBUG_INFO record for the method that is being logged, to be freed. It may be empty. */
struct iovec dotnet_agent_take_lines(const struct dump_load *load);
