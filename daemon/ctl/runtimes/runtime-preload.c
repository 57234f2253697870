/* SPDX-License-Identifier: MIT */
/* The preload adapter switches .NET, Node, CPython, Erlang and lli on from inside the process. */
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/paths.h"
#include "ctl/runtimes/runtime.h"

#define ADAPTER "libjitdump-preload.so"
#define DOTNET_AGENT "libjitdump-dotnet.so"
#define ASAN_OPTION "verify_asan_link_order=0"

/* With statistics, the adapter has tokens from the agent. */
static int need_dotnet_agent(struct runtime_setup *setup)
{
        CLEANUP(freep) char *agent = paths_adapter(DOTNET_AGENT);
        bool wanted = strcmp(paths_choose("JITDUMP_STATISTICS", "0"), "0") != 0;

        return wanted && agent && eaccess(agent, R_OK) == 0 ? runtime_need_file(setup, agent) : 0;
}

int runtime_prepare_preload(struct runtime_setup *setup)
{
        CLEANUP(freep) char *adapter = paths_adapter(ADAPTER);

        if (!adapter)
                return log_errno(negative_errno(), "cannot look for " ADAPTER ": %m");
        if (eaccess(adapter, R_OK) < 0)
                return 0;

        /* ld.so splits the list at the first two, expands the third, and has no way to quote. */
        if (strpbrk(adapter, " :$")) {
                log_warning(".NET, Node, CPython, Erlang and lli will not be captured: %s has a "
                            "space, : or $ in its path, which ld.so misreads; install it elsewhere",
                            adapter);
                return 0;
        }

        int r = runtime_need_file(setup, adapter) ?: need_dotnet_agent(setup);
        if (r == 0 && !strstr(paths_choose("LD_PRELOAD", ""), ADAPTER))
                r = runtime_append("LD_PRELOAD", ":", adapter);

        /* A program with ASan refuses to start if any library comes before ASan's. */
        if (r == 0 && !strstr(paths_choose("ASAN_OPTIONS", ""), ASAN_OPTION))
                r = runtime_prepend("ASAN_OPTIONS", ":", ASAN_OPTION);
        return r;
}
