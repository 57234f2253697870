/* SPDX-License-Identifier: MIT */
/* All stock runtimes, from the list in userlib/adapters/runtimes.h. */
#pragma once

#include "ctl/runtimes/runtime.h"

/* In a process that holds several, the first counts. It ends with NULL. */
extern const struct runtime *const runtimes[];

/* The tier that any of them marks in a function's name, or "". */
const char *runtimes_find_tier(struct bytes name);
