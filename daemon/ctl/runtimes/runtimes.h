/* SPDX-License-Identifier: MIT */
/* All stock runtimes, from the list in userlib/adapters/runtimes.h. */
#pragma once

#include "ctl/runtimes/runtime.h"

/* In a process that holds several, the first counts. It ends with NULL. */
extern const struct runtime *const runtimes[];

/* What any of them marks in a function's name. */
struct tier_mark runtimes_find_mark(struct bytes name);

/* Its tier, or "". */
const char *runtimes_find_tier(struct bytes name);

/* The name without that mark, and so the same in all tiers, as a new string of safe text. */
char *runtimes_method_name(struct bytes name);
