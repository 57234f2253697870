/* SPDX-License-Identifier: MIT */
/* The functions behind stubs and their cells, by what an adapter saw there. */
#pragma once

#include "symbolize/symbols.h"

/* A version of the function that `caller` reaches through the stub or cell at `address`, or NULL.
 */
const struct version *links_follow(const struct symbols *symbols, const struct version *caller,
                                   uint64_t address);
