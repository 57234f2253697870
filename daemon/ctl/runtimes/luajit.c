/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_luajit = {
        .name = "luajit",
        .title = "LuaJIT",
        .files = { "luajit?(-[0-9]*)", "libluajit-*.so*" },
        .arguments = ARGUMENTS_MAY_BE_A_TITLE,
};
