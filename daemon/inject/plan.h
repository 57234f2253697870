/* SPDX-License-Identifier: MIT */
/* The mappings to add to a recording and those to leave out, and the pass that does so. */
#pragma once

#include "inject/code.h"

/* Reads the recording once, and writes it to `fd`. The arrays are as for code_write(), and
 * `histories` is the path from keep_histories(), or NULL. */
int plan_write(struct recording *recording, const struct processes *processes,
               const struct hits *hits, const struct code *code, struct stacks *stacks,
               const char *histories, int fd);
