/* SPDX-License-Identifier: MIT */
#include "perfdata/trace.h"

#include "base/macro.h"

/* An MTC packet comes every 2^n ticks of the crystal clock, which has a ratio to the TSC. */
static uint64_t mtc_period(const struct record_trace_info *info, uint64_t config)
{
        uint64_t mask = info->mtc_period_mask;
        uint64_t exponent = mask ? (config & mask) >> __builtin_ctzll(mask) : 0;

        if (info->ctc_ticks == 0 || info->tsc_ticks == 0 || exponent >= 64 || info->shift >= 64)
                return 0;

        double ticks = (double)(UINT64_C(1) << exponent) * (double)info->tsc_ticks /
                       (double)info->ctc_ticks;
        double ns = ticks * (double)info->multiplier / (double)(UINT64_C(1) << info->shift);
        return ns < (double)NS_PER_S ? max_u64((uint64_t)(ns + 0.5), 1) : 0;
}

struct trace_clock trace_clock_of(const struct header *header)
{
        const struct record_trace_info *info = &header->trace_info;

        for (size_t i = 0; info->type == TRACE_INTEL_PT && i < header->n_attributes; i++) {
                const struct perf_event_attr *attr = &header->attributes[i].attr;

                if (attr->type != info->pmu_type)
                        continue;
                if (!info->has_zero || !(attr->config & info->tsc_mask))
                        return (struct trace_clock){ .timing = TIMING_NONE };
                if (!(attr->config & info->mtc_mask))
                        return (struct trace_clock){ .timing = TIMING_SYNC_POINTS };
                return (struct trace_clock){ TIMING_PERIODIC, mtc_period(info, attr->config) };
        }
        return (struct trace_clock){ .timing = TIMING_UNKNOWN };
}
