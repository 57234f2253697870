/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_dart = {
        .name = "dart",
        .title = "Dart",
        .files = { "dart", "dartvm" },
        .arguments = ARGUMENTS_GONE,
        .starts_with_code = true,
        .by_perf_map = true,
};
