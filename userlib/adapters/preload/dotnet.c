/* SPDX-License-Identifier: MIT */
#include "dotnet.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dotnet-log.h"
#include "dotnet-tokens.h"

#define STUBS_ONE_BY_ONE 2UL
#define NO_STUBS 4UL

static const char *setting(const char *name, const char *legacy_name)
{
        return command_variable(name) ?: command_variable(legacy_name);
}

void dotnet_switch_on(struct command *command)
{
        const char *files = setting("DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled");
        const char *stubs =
                setting("DOTNET_PerfMapStubGranularity", "COMPlus_PerfMapStubGranularity");
        unsigned long granularity = stubs ? strtoul(stubs, NULL, 16) : 0;
        char value[24];

        if (files && strcmp(files, "0") == 0)
                return;
        /* 1 is both files, 2 the dump, and 3 the perf map. */
        if (!files || strcmp(files, "3") == 0)
                command_lend_variable("DOTNET_PerfMapEnabled", files ? "1" : "2");

        /* .NET 10 tears its dump, and gives it up, at the first whole block of stubs. */
        snprintf(value, sizeof(value), "%lx", granularity | STUBS_ONE_BY_ONE);
        if (!(granularity & (STUBS_ONE_BY_ONE | NO_STUBS)))
                command_lend_variable("DOTNET_PerfMapStubGranularity", value);

        if (strcmp(command_variable("JITDUMP_STATISTICS") ?: "0", "0") != 0) {
                dotnet_log_switch_on(setting("DOTNET_JitTimeLogCsv", "COMPlus_JitTimeLogCsv"));
                dotnet_tokens_switch_on();
        }
}
