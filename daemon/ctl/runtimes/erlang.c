/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_erlang = {
        .name = "erlang",
        .title = "Erlang",
        .files = { "beam?(.*).smp" },
        .starts_with_code = true,
        .arguments = ARGUMENTS_GONE,
};
