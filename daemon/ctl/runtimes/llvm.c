/* SPDX-License-Identifier: MIT */
#include "adapters/runtimes.h"
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_llvm = {
        .name = "llvm",
        .title = "LLVM's lli",
        .files = { LLI_PROGRAMS },
        .starts_with_code = true,
};
