/* SPDX-License-Identifier: MIT */
/* Finds a Java method's bytecodes by its Method *, which is all that some frames have of it. */
#pragma once

#include "unwind/space.h"

/* The function that has them at the space's time, or NULL. */
const struct version *hotspot_find_bytecodes(const struct space *space, uint64_t method);
