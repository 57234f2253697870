/* SPDX-License-Identifier: MIT */
/*
 * Of a method that HotSpot compiled before any agent listened, it knows the inlined calls only at
 * safepoints. But a loop's poll is of the method that has the loop, and so is all that the loop
 * runs.
 */
#pragma once

#include "base/rangemap.h"
#include "store/history.h"
#include "store/inlines.h"

/* Gives each loop's offsets the offset of its poll's record as their value. Other code gets none.
 */
void polls_find(const struct history *history, const struct version *version,
                const struct inlines *inlines, struct rangemap *polls);
