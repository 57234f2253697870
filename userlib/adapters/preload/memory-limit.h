/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

/* The lowest limit in bytes of this process's cgroup and those above it, or UINT64_MAX. */
uint64_t memory_limit_of_cgroup(void);
