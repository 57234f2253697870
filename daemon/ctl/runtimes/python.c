/* SPDX-License-Identifier: MIT */
#include "adapters/runtimes.h"
#include "ctl/runtimes/runtime.h"

static const char *find_obstacle(const char *file)
{
        const char *version = strstr(file, "python") + strlen("python");

        if (version[0] == '2' || strtol(version + 2, NULL, 10) < PYTHON_FIRST_MINOR_WITH_JITDUMP)
                return "it reports its functions only from version 3.13 on";
        return NULL;
}

/* The preload adapter does the rest. */
static void switch_on(struct setup *setup, const char *adapter)
{
        if (setup->call_stacks)
                setup_set(CALL_STACKS_VARIABLE, "1");
}

const struct runtime runtime_python = {
        .name = "python",
        .title = "CPython",
        .files = { "?(lib)python[23].+([0-9])*([dmt])?(.so*)" },
        .find_obstacle = find_obstacle,
        .proviso = "its functions show only in call stacks, which 'record -g' or "
                   "'run --call-stacks' must ask for",
        .only_call_stacks = true,
        .switch_on = switch_on,
        .variables = { CALL_STACKS_VARIABLE },
};
