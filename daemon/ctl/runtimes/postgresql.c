/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_postgresql = {
        .name = "postgresql",
        .title = "PostgreSQL",
        .files = { "postgres", "postmaster", "llvmjit.so" },
        .starts_with_code = true,
        .proviso = "a backend has code only for a query that costs more than jit_above_cost, with "
                   "jit on, which jitdumpctl leaves to you",
        .arguments = ARGUMENTS_GONE, /* a backend's are a title, and its server starts it */
};
