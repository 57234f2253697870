/* SPDX-License-Identifier: MIT */
/*
 * V8's jitdump writer has two faults. It aborts when code moves, which is why --perf-prof stops V8
 * compacting code. And it gives the lines of an inlined function the file of its caller.
 */
#pragma once

#include <stdbool.h>

/*
 * Mends both, if the layout of this very V8 is known, and returns whether it is. It then keeps
 * V8's flag `compacts` on, unless that is NULL.
 */
bool v8_writer_mend(bool *compacts);
