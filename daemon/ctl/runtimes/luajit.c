/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

static const char *find_obstacle(const char *file)
{
        return "it has no way to report its code";
}

const struct runtime runtime_luajit = {
        .name = "luajit",
        .title = "LuaJIT",
        .files = { "luajit?(-[0-9]*)", "libluajit-*.so*" },
        .find_obstacle = find_obstacle,
};
