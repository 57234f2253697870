/* SPDX-License-Identifier: MIT */
/* Unwinding the frames of HotSpot's code, which keep no frame pointer and have no tables. */
#pragma once

#include "unwind/hotspot-code.h"

/* Moves on to the caller. `shown` comes with the frame's own address, which this may change. */
enum unwound hotspot_step(const struct space *space, const struct site *site, struct cursor *cursor,
                          struct shown *shown);
