/* SPDX-License-Identifier: MIT */
/* What jitdumpctl, the agent and the preload adapter all have to know about .NET. */
#pragma once

#include <inttypes.h>
#include <stddef.h>

#include "adapters/libc/libc.h"

#define DOTNET_RUNTIME "libcoreclr.so"
#define DOTNET_AGENT "libjitdump-dotnet" ADAPTER_SUFFIX

/*
 * What it exports about the calling thread's latest compile. The lines are given once, if that was
 * of the code at this address, and last until the thread's next compile.
 */
struct jitdump_line;
typedef uint32_t dotnet_token_function(void);
typedef size_t dotnet_lines_function(const void *address, const struct jitdump_line **ret);

/* As they end a method's name, in brackets. An event has the index, unless it is precompiled. */
#define DOTNET_PRECOMPILED "PreJIT"
static const char *const dotnet_tiers[] = {
        [1] = "MinOptJitted",
        "Optimized",
        "QuickJitted",
        "OptimizedTier1",
        "OptimizedTier1OSR",
        "InstrumentedTier",
        "InstrumentedTierOptimized",
        DOTNET_PRECOMPILED,
};

/*
 * The diagnostics socket: one command to a connection, as in ipc-protocol.md of dotnet/diagnostics.
 * Takes $TMPDIR or "/tmp", the pid, and the process's start time in clock ticks.
 */
#define DOTNET_SOCKET_FORMAT "%s/dotnet-diagnostic-%d-%" PRIu64 "-socket"

#define DOTNET_IPC_MAGIC "DOTNET_IPC_V1"

enum {
        DOTNET_IPC_COLLECT_TRACING_2 = 0x0302,
        DOTNET_IPC_STOP_TRACING = 0x0102,
        DOTNET_IPC_ATTACH_PROFILER = 0x0103,
        DOTNET_IPC_OK = 0x00ff,
        DOTNET_IPC_ERROR = 0xffff,
};

struct dotnet_ipc_header {
        char magic[14];
        uint16_t size;    /* with this header */
        uint16_t command; /* the low byte is its set */
        uint16_t reserved;
};

struct dotnet_guid {
        uint32_t a;
        uint16_t b, c;
        uint8_t d[8];
};

static const struct dotnet_guid dotnet_agent_class = {
        0x6a697464, 0x8f3b, 0x4c52, { 0x9e, 0x17, 0x5d, 0xa4, 0x0b, 0xc6, 0x72, 0xe9 }
};

/* Answers of an agent that was there already. As failures, they make the runtime keep just one. */
#define DOTNET_AGENT_RESIDENT 0x80131375U /* CORPROF_E_PROFILER_CANCEL_ACTIVATION */
#define DOTNET_AGENT_BUSY 0x800700aaU     /* with an earlier handover */
