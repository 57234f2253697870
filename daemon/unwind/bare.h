/* SPDX-License-Identifier: MIT */
/*
 * Unwinding code that has no tables. A frame pointer is believed only on evidence, since a function
 * that keeps none leaves its caller's in the register, and following that would skip a frame.
 */
#pragma once

#include "unwind/space.h"

enum unwound bare_step(const struct space *space, const struct site *site, struct cursor *cursor);

/* For a JIT's table, which may be wrong, as V8's is in epilogues. The instructions overrule it. */
enum unwound bare_step_by_rules(const struct space *space, const struct site *site,
                                Dwarf_Frame *rules, struct cursor *cursor);
