/* SPDX-License-Identifier: MIT */
/* Metadata tokens, from the .NET agent beside us, which .NET loads as a profiler. */
#pragma once

#include <stdint.h>

void dotnet_tokens_switch_on(void);

/* Of the method that this thread has just compiled. 0 if it has none, or without the agent. */
uint32_t dotnet_tokens_latest(void);
