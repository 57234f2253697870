/* SPDX-License-Identifier: MIT */
/* What a perf map says of each address. It has no times, so of several names none can be chosen. */
#pragma once

#include "base/rangemap.h"

#define MAP_NAME_AMBIGUOUS UINT64_MAX

/* Values stand for names. Where the line meets another name, the value becomes the above. */
void map_names_add(struct rangemap *names, struct range line);
