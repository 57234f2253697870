/* SPDX-License-Identifier: MIT */
/* The pass that writes the output. */
#pragma once

#include "inject/code.h"

/*
 * Reads the recording once, and writes it to `fd`. The arrays are as for code_place(), and
 * `histories` is the path from keep_histories(), or NULL.
 */
int write_recording(struct recording *recording, const struct processes *processes,
                    const struct hits *hits, const struct code *code, struct stacks *stacks,
                    const char *histories, int fd);
