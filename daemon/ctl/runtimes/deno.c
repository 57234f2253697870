/* SPDX-License-Identifier: MIT */
/* Its names are V8's, whose tiers node.c finds. */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_deno = {
        .name = "deno",
        .title = "Deno",
        .files = { "deno" },
        .starts_with_code = true,
        .has_stack_switch = true,
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
};
