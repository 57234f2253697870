/* SPDX-License-Identifier: MIT */
/* The compiles that this thread has begun. One may run managed code, and so contain others. */
#pragma once

#include "jitdump.h"
#include "payload.h"

/* MethodJittingStarted. */
void compiles_begin(struct payload payload);

/* Adds the IL size and the time, if the start was seen. Returns whether it was. */
bool compiles_end(uint64_t method_id, struct jitdump_statistics *statistics);
