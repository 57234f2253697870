/* SPDX-License-Identifier: MIT */
/* Finds a recording's processes, with their births and mappings. */
#pragma once

#include "symbolize/process.h"

/* Reads the recording once. The processes have no images yet. */
int census_take(struct processes *processes, struct recording *recording, bool keep_mappings);
