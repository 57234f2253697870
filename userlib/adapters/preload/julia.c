/* SPDX-License-Identifier: MIT */
/* Julia gives its JIT LLVM's jitdump writer if a variable is set as it starts. */
#include "daemon.h"
#include "llvm-writer.h"
#include "runtime.h"

#define SWITCH "ENABLE_JITPROFILING"

/* libjulia has loaded its compiler by now, under a name that each release changes. */
static void switch_on(struct command *command)
{
        if (command_variable(SWITCH) || !daemon_may_serve())
                return;
        llvm_writer_claim_dump();
        command_feign_variable(NULL, SWITCH);
}

const struct runtime preload_julia = {
        .symbol = "jl_eval_string",
        .switch_on = switch_on,
        .on_diversion = llvm_writer_on_diversion,
        .header_flags = llvm_writer_header_flags,
};
