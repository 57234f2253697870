/* SPDX-License-Identifier: MIT */
#include "ctl/profile/stack-summary.h"

#include <inttypes.h>

#include "base/log.h"
#include "ctl/profile/perf.h"

/* perf's default for --max-stack, and room for the kernel's frames. */
#define PERF_SHOWN_FRAMES 127U
#define KERNEL_FRAMES 32U

static const struct {
        const char *key, *label, *words;
} ends[UNWOUND_COUNT] = {
        [UNWOUND_WHOLE] = { "whole", "Whole stacks", NULL },
        [UNWOUND_PAST_COPY] = { "past_copy", "  past the copy",
                                "where the copy of the stack does, as they are deeper or go on in "
                                "another stack" },
        [UNWOUND_UNKNOWN_CODE] = { "unknown_code", "  in unknown code",
                                   "in JIT code that no capture has, as it is only in a perf map's "
                                   "file, was never reported, or its records were lost; "
                                   "'jitdumpctl doctor PID' has the remedy for a running process" },
        [UNWOUND_MISSING_FILE] = { "missing_file", "  in a missing file",
                                   "in a program or library that has been removed or replaced, or "
                                   "lies in a container that has gone" },
        [UNWOUND_UNKNOWN_JVM] = { "unknown_jvm", "  in an unknown JVM",
                                  "in a JVM whose frames are not known, and so are not unwound; "
                                  "start it with -XX:+PreserveFramePointer, and record with "
                                  "--call-graph fp" },
        [UNWOUND_VIRTUAL_THREAD] = { "virtual_thread", "  in a virtual thread",
                                     "in a virtual thread whose older frames are on the Java heap; "
                                     "with -XX:+UnlockExperimentalVMOptions -XX:-VMContinuations "
                                     "each keeps a stack of its own" },
        [UNWOUND_LOST] = { "not_found", "  caller not found",
                           "at a frame whose caller could not be told for sure" },
};

void stack_summary_output(const struct stack_counts *counts, struct output *output)
{
        output_begin_object(output, "stacks");
        output_count(output, "whole", ends[UNWOUND_WHOLE].label, counts->ends[UNWOUND_WHOLE]);
        output_count(output, "nameless", "  with a nameless frame", counts->nameless);
        output_count(output, "truncated", "Truncated stacks", stack_counts_truncated(counts));
        for (size_t end = UNWOUND_PAST_COPY; end < UNWOUND_COUNT; end++)
                output_count(output, ends[end].key, counts->ends[end] ? ends[end].label : NULL,
                             counts->ends[end]);
        output_count(output, "deepest", "Most frames", counts->deepest);
        output_end(output);
}

static const char *remedy_for_depth(const struct inject_report *report)
{
        if (report->copy_size < PERF_STACK_BYTES_MAX)
                return "; for deep ones, --call-graph dwarf," PERF_STACK_BYTES_MAX_TEXT
                       " copies more";
        return "; for deep ones in .NET or Node, --call-graph fp has up to 127 frames of any size";
}

void stack_summary_log(const struct inject_report *report, bool whole)
{
        const struct stack_counts *counts = &report->stack_counts;
        uint64_t all = counts->ends[UNWOUND_WHOLE] + stack_counts_truncated(counts);

        if (report->stacks == STACKS_UNJUDGED && whole)
                log_info("the call stacks are perf's own, and may skip callers or end early "
                         "without a sign; with -g alone they are checked");
        else if (report->stacks == STACKS_UNJUDGED && report->copy_size > 0)
                log_info("the copies of stacks are left for perf, which cannot unwind most JIT "
                         "code; --unwind makes call chains of them");
        if (report->stacks != STACKS_UNWOUND || all == 0)
                return;

        if (whole)
                log_info("%" PRIu64 " of %" PRIu64 " call stacks are whole",
                         counts->ends[UNWOUND_WHOLE], all);
        if (counts->nameless > 0)
                log_info("%" PRIu64 " of the whole stacks %s a frame of JIT code or of an "
                         "interpreter that has no function's name%s",
                         counts->nameless, counts->nameless == 1 ? "has" : "have",
                         counts->nameable > all / 4
                                 ? "; record a JVM with -p and --duration, and start any other "
                                   "runtime under 'run --call-stacks'"
                                 : "");
        for (size_t end = UNWOUND_PAST_COPY; end < UNWOUND_COUNT; end++)
                if (counts->ends[end] > 0)
                        log_info("%" PRIu64 " %s %s%s", counts->ends[end],
                                 counts->ends[end] == 1 ? "stack ends" : "stacks end",
                                 ends[end].words,
                                 end == UNWOUND_PAST_COPY ? remedy_for_depth(report) : "");
}

const char *stack_summary_perf_option(const struct inject_report *report)
{
        static char option[32];

        if (report->stack_counts.deepest + KERNEL_FRAMES > PERF_SHOWN_FRAMES)
                snprintf(option, sizeof(option), " --max-stack %" PRIu64,
                         report->stack_counts.deepest + PERF_SHOWN_FRAMES);
        return option;
}
