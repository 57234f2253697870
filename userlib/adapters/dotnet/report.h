/* SPDX-License-Identifier: MIT */
/*
 * Turns the runtime's method events into notifications. A profiler's EventPipe session has no
 * buffer: each event arrives on the thread that raises it, while the code is in place.
 */
#pragma once

#include "clr.h"
#include "jitdump.h"
#include "payload.h"

/* From now on. It must succeed once, and no more. */
bool report_new_code(struct clr_info *info, struct jitdump *handle);

/* After that, and never on the runtime's diagnostics thread. */
bool report_existing_code(void);

void report_event(uintptr_t provider, uint32_t id, struct payload payload);
