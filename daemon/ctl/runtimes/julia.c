/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_julia = {
        .name = "julia",
        .title = "Julia",
        .files = { "julia", "libjulia.so*" },
        .starts_with_code = true,
};
