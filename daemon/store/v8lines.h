/* SPDX-License-Identifier: MIT */
/*
 * Much of what V8's perf-jit.cc writes as lines is wrong, and a dump does not give V8's version.
 * So an entry is kept only if it is right whichever of these V8 wrote it:
 *
 * - Sparkplug's entries have offsets in the bytecode, not in the code.
 * - Maglev's inlined positions are looked up in the caller's script, which gives any line.
 * - TurboFan's inlined lines are right, but V8 10.2 to 13.6 give them the caller's file. 10.2 at
 *   least shows where the script changes, by a name in place of the mark for a repeated one.
 *   14.6 gives each entry the file of the entry before it.
 * - The lines of TypeScript and JSX are those of the JavaScript that was made of it.
 * - Up to 13.6, a name is freed before it is written, unless the string was flat. It then has its
 *   true length, but the allocator's bytes at its start, and NULs among them.
 */
#pragma once

#include "base/buffer.h"
#include "store/foreign.h"

/* These are V8's marks, as in "JS:*sum app.js:1:13". */
enum v8_tier {
        V8_NO_TIER,
        V8_IGNITION = '~',
        V8_SPARKPLUG = '^',
        V8_MAGLEV = '+',
        V8_TURBOFAN = '*',
};

enum v8_tier v8_find_tier(struct bytes name);

/* Whether this table has two files, which shows that its writer names inlined scripts. */
bool v8_names_inlined_scripts(const struct foreign_item *item);

/* Leaves a function the lines that are sure, with line 0 between. They may move to `storage`. */
void v8_mend_lines(struct foreign_item *item, struct buffer *storage);
