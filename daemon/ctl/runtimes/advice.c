/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/advice.h"

#include "base/alloc.h"
#include "base/text.h"

static char *describe(const struct recognition *found, bool has_remedy)
{
        const struct runtime *runtime = found->runtime;
        const char *when = runtime->load_agent ? "can be captured as it runs"
                                               : "is captured only from its start";

        if (found->obstacle)
                return text_format(" It is %s, which cannot be captured: %s.",
                                   runtime->title ?: "a program", found->obstacle);
        if (!has_remedy) {
                const char *cause =
                        runtime->title ? "it has compiled nothing yet, or reports to another daemon"
                                       : "its runtime is not one that run can capture";

                return text_format(" It is under 'jitdumpctl run' already, so %s.",
                                   runtime->proviso ?: cause);
        }
        if (found->failure)
                return text_format(" It is %s under 'jitdumpctl run', but %s. It %s.",
                                   runtime->title, found->failure, when);
        if (runtime->proviso)
                return text_format(" It is %s, which %s. Also, %s.", runtime->title, when,
                                   runtime->proviso);
        return runtime->title ? text_format(" It is %s, which %s.", runtime->title, when)
                              : strdup("");
}

void advice_init(struct advice *advice, pid_t pid, const struct recognition *found, bool has_daemon)
{
        /* `attach` needs a daemon, and `record` brings its own. */
        if (pid != 0 && found->runtime->load_agent && !found->obstacle && !has_daemon)
                advice->remedy =
                        allocated(text_format("jitdumpctl record -p %d --duration 10", pid));
        else
                advice->remedy = recognize_remedy(pid, found);
        advice->text = allocated(describe(found, advice->remedy != NULL));
}

void advice_deinit(struct advice *advice)
{
        free(advice->text);
        free(advice->remedy);
}
