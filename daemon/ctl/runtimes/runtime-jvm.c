/* SPDX-License-Identifier: MIT */
/*
 * The JVM loads our JVMTI agent. It needs no flag for exact debug information: HotSpot turns
 * DebugNonSafepoints on by itself when an agent asks for compiled methods.
 */
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "ctl/runtimes/runtime.h"

#define AGENT "libjitdump-jvm.so"
#define VARIABLE "JAVA_TOOL_OPTIONS"

/* The user's options come last, where they win. */
static int prepend_option(const char *option)
{
        return runtime_prepend(VARIABLE, " ", option);
}

/* A JVM that cannot load an agent refuses to start. */
static const char *find_obstacle(const char *agent)
{
        if (eaccess(agent, R_OK) < 0)
                return "cannot be read; install a JDK, then build and install jitdumpd again";
        if (strpbrk(agent, "=\""))
                return "has = or \" in its path, which the JVM misreads; install it elsewhere";
        return NULL;
}

int runtime_prepare_jvm(struct runtime_setup *setup)
{
        CLEANUP(freep) char *agent = paths_adapter(AGENT);

        if (!agent)
                return log_errno(negative_errno(), "cannot look for " AGENT ": %m");

        const char *obstacle = find_obstacle(agent);
        if (obstacle) {
                if (runtime_is_command(setup, "java"))
                        log_warning("Java methods will have no names: %s %s", agent, obstacle);
                return 0;
        }

        int r = runtime_need_file(setup, agent);
        if (r == 0 && setup->call_graphs)
                r = prepend_option("-XX:+PreserveFramePointer");
        if (r < 0 || strstr(paths_choose(VARIABLE, ""), AGENT))
                return r;

        const char *quote = strpbrk(agent, " \t\n\v\f\r'") ? "\"" : "";
        CLEANUP(freep) char *option = text_format("%s-agentpath:%s%s", quote, agent, quote);
        return prepend_option(option);
}
