/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_erlang = {
        .name = "erlang",
        .title = "Erlang",
        .files = { "beam?(.*).smp" },
        .arguments = ARGUMENTS_GONE,
};
