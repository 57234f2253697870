/* SPDX-License-Identifier: MIT */
/* What a recording tells of its hardware trace, short of decoding it. */
#pragma once

#include "perfdata/header.h"

enum trace_timing {
        TIMING_UNKNOWN,     /* it is no Intel PT */
        TIMING_NONE,        /* perf decodes it with the last mappings */
        TIMING_SYNC_POINTS, /* TSC packets alone */
        TIMING_PERIODIC,    /* MTC packets too */
};

struct trace_clock {
        enum trace_timing timing;
        uint64_t period; /* of MTC packets, in nanoseconds; 0 if there are none or it is unknown */
};

/* As perf's decoder will judge, once all records have been read. */
struct trace_clock trace_clock_of(const struct header *header);
