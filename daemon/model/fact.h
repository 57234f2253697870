/* SPDX-License-Identifier: MIT */
/* What can happen to a process's code. The numbers are stored. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TIME_NEVER UINT64_MAX

enum region_kind {
        REGION_NONE, /* no JIT memory */
        REGION_ANONYMOUS,
        REGION_SHARED,
        REGION_MEMFD,
};

/* How a version of a function came to be. */
enum function_origin {
        ORIGIN_LOADED,
        ORIGIN_MOVED,
        ORIGIN_PATCHED,
        ORIGIN_INHERITED,
};
