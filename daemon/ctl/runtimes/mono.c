/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_mono = {
        .name = "mono",
        .title = "Mono",
        .files = { "mono?(-sgen|-boehm)", "libmono?(sgen|boehm)-2.0.so*" },
};
