/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_dart = {
        .name = "dart",
        .title = "Dart",
        .files = { "dart", "dartvm" },
        .musl_obstacle = "on musl the switch of its perf map cannot be found",
        .arguments = ARGUMENTS_GONE,
        .starts_with_code = true,
        .by_perf_map = true,
};
