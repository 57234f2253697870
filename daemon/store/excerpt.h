/* SPDX-License-Identifier: MIT */
/* Writes part of a history in the formats of other tools. Nothing here logs. */
#pragma once

#include "base/rangemap.h"
#include "store/history.h"

/*
 * For writing versions in the order of their beginnings: adds this one to `written`, which starts
 * empty, and tells whether its unwind table may go into the dump.
 */
int excerpt_reserve(struct rangemap *written, const struct version *version,
                    const struct function *function, bool *ret_unwinding);

/*
 * A jitdump of the versions that were live at some instant from `from` to `to`, both included, each
 * stamped with its beginning. Where a gap follows one, a load named "[unknown]" ends its name. The
 * history must relate `clock` to its timeline.
 */
int excerpt_write_dump(const struct history *history, uint64_t from, uint64_t to,
                       enum clock_kind clock, FILE *stream);

/* The lines of a /tmp/perf-PID.map for one instant, by address. */
int excerpt_write_perf_map(const struct history *history, uint64_t time, FILE *stream);
