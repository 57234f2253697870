/* SPDX-License-Identifier: MIT */
#include "adapters/runtimes.h"
#include "ctl/runtimes/runtime.h"

#define UNSET_VARIABLE "QEMU_UNSET_ENV"

/*
 * A guest's loader would complain of the preload adapter, which in a static QEMU is not there to
 * keep itself out of the guest's environment.
 */
static void switch_on(struct setup *setup, const char *adapter)
{
        const char *preloads = getenv("LD_PRELOAD") ?: "";

        if (setup->command && setup_may_run(setup, QEMU_PROGRAMS) && !getenv(UNSET_VARIABLE) &&
            strstr(preloads, PRELOAD_STEM) && !strpbrk(preloads, ": "))
                setup_set(UNSET_VARIABLE, "LD_PRELOAD," UNSET_VARIABLE);
}

const struct runtime runtime_qemu = {
        .name = "qemu",
        .title = "QEMU's user mode",
        .files = { QEMU_PROGRAMS },
        .starts_with_code = true,
        .proviso = "it must be version 8 or later, and a static build takes no adapter: give that "
                   "-jitdump, and 'record' reads the file that it leaves",
        .switch_on = switch_on,
};
