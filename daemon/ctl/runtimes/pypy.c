/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/runtime.h"

const struct runtime runtime_pypy = {
        .name = "pypy",
        .title = "PyPy",
        .files = { "pypy*([0-9.])?(-c)", "libpypy*([0-9.])-c.so" },
        .proviso = "PYPYLOG must not be set",
};
