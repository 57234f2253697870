/* SPDX-License-Identifier: MIT */
/* Stacks match from their outermost frames on, and each way of taking them has its own. */
#pragma once

#include "ctl/samples/profile.h"

/* Warns if most of the base's stacks begin where the profile's hardly ever do. */
void roots_compare(const struct profile *profile, const struct profile *base);
