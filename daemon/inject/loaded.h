/* SPDX-License-Identifier: MIT */
/* The ELF files that the processes have loaded. Hotspot loses their names to whatever lies in them.
 */
#pragma once

#include "inject/hits.h"

/* Of all processes together. Zeroed, it is empty. */
struct loaded {
        struct rangemap texts;
        struct rangemap spans; /* with the data, which a recording may not show */
};

void loaded_init(struct loaded *loaded, const struct processes *processes, const struct hits *hits);
void loaded_deinit(struct loaded *loaded);
