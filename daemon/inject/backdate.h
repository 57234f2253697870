/* SPDX-License-Identifier: MIT */
/*
 * A trace tells the time only now and then, so its decoder's clock lags behind, and a runtime may
 * report code after it ran. So for a trace, code is shown from when its addresses were last free.
 */
#pragma once

#include "inject/hits.h"

/*
 * Moves the beginnings of all processes' hits, and notes their reuses. A timeless trace is decoded
 * with the last mappings, so for that, code is shown for good if it never shares an address.
 */
void backdate(struct hits *hits, const struct symbolizer *symbolizer, bool timeless);
