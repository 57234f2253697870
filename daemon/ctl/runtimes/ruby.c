/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_ruby = {
        .name = "ruby",
        .title = "Ruby",
        .files = { "ruby*([0-9.])", "libruby*.so*" },
        .musl_obstacle = "on musl it is left alone unless it is given --yjit-perf",
        .proviso = "it must be 3.3 or later and built with a JIT, which must be on, as by --yjit",
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
        .by_perf_map = true,
};
