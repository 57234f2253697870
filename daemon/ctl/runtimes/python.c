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

/* Its only code is a trampoline for each function. */
static struct tier_mark find_tier(struct bytes name)
{
        return (struct tier_mark){ .interpreted =
                                           name.size > 4 && memcmp(name.data, "py::", 4) == 0 };
}

const struct runtime runtime_python = {
        .name = "python",
        .title = "CPython",
        .files = { "?(lib)python[23].+([0-9])*([dmt])?(.so*)" },
        .find_obstacle = find_obstacle,
        .musl_obstacle = "on musl it cannot be given the deep stack that its trampolines need",
        .proviso = "its functions show only in call stacks, which must be asked for at its start, "
                   "by 'record -g' or 'run --call-stacks'; 3.13.12 and 3.14.3 show none",
        .only_call_stacks = true,
        .find_tier = find_tier,
};
