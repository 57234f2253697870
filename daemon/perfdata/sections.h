/* SPDX-License-Identifier: MIT */
/* Reads a recording's file header, and in file mode the sections that it lists. */
#pragma once

#include "perfdata/header.h"

/* Makes the header, which needs header_deinit() even after a failure. */
int sections_read(struct header *header, const struct input *input);
