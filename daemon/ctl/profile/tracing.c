/* SPDX-License-Identifier: MIT */
#include "ctl/profile/tracing.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"

static const struct {
        const char *key, *words;
} timings[] = {
        [TIMING_UNKNOWN] = { NULL, "in a way that is known only for Intel PT" },
        [TIMING_NONE] = { "timeless", "never" },
        [TIMING_SYNC_POINTS] = { "sync_points", "only at its sync points" },
        [TIMING_PERIODIC] = { "periodic", "at a period that it does not give" },
};

#define TIMING_WORDS(clock)                                                                        \
        ((clock).period ? TEXT_PRINT(32, "every %" PRIu64 " ns", (clock).period)                   \
                        : timings[(clock).timing].words)

static double share(const struct traced_process *process, uint64_t time)
{
        return process->time ? (double)time / (double)process->time : 0;
}

static double percent(const struct traced_process *process, uint64_t time)
{
        return 100 * share(process, time);
}

static void output_process(const struct traced_process *process, struct output *output)
{
        output_begin_row(output);
        output_count(output, "pid", "PID", process->pid);
        output_duration(output, "traced_s", "TRACED", process->time);
        output_count(output, "functions", "FUNCTIONS", process->n_functions);
        output_count(output, "stubs", "STUBS", process->n_stubs);
        output_count(output, "fast_reuses", "REUSED", process->n_fast_reuses);
        output_duration(output, "unknown_s", "UNKNOWN", process->unknown_time);
        output_flag(output, "watched", "WATCHED", process->watched_time > 0);
        output_share(output, "watched_share", share(process, process->watched_time));
        output_count(output, "patches", "PATCHES", process->patches.count);
        output_share(output, "patches_share", share(process, process->patches.time));
        output_count(output, "stub_changes", "STUB CHANGES", process->stub_changes.count);
        output_share(output, "stub_changes_share", share(process, process->stub_changes.time));
        output_end(output);
}

void tracing_output(const struct trace_summary *summary, struct output *output)
{
        struct trace_clock clock = summary->clock;

        output_begin_object(output, "trace");
        output_bytes(output, "bytes", "Hardware trace", summary->size);
        output_text(output, "timing", NULL, timings[clock.timing].key);
        OUTPUT_IF(clock.period, output_count, output, "period_ns", NULL, clock.period);
        output_text(output, NULL, "It tells the time", TIMING_WORDS(clock));
        output_count(output, "losses", "Losses of its data", summary->n_losses);
        output_begin_table(output, "processes");
        for (size_t i = 0; i < summary->n_processes; i++)
                output_process(&summary->processes[i], output);
        output_end(output);
        output_end(output);
}

static void log_process(const struct traced_process *process)
{
        log_info("process %u: functions mapped: %" PRIu64 "; stubs: %" PRIu64, process->pid,
                 process->n_functions, process->n_stubs);
        if (process->watched_time > 0)
                log_info("process %u: its memory was watched for %.1f%% of its time; patches dated "
                         "only within a window: %" PRIu64 ", touching %.1f%% of it; changes to "
                         "stubs, which are often data: %" PRIu64 ", touching %.1f%%",
                         process->pid, percent(process, process->watched_time),
                         process->patches.count, percent(process, process->patches.time),
                         process->stub_changes.count, percent(process, process->stub_changes.time));
}

void tracing_log(const struct trace_summary *summary)
{
        log_info("this is a hardware trace of %" PRIu64 " bytes, which tells the time %s",
                 summary->size, TIMING_WORDS(summary->clock));
        if (summary->n_processes == 0)
                log_info("no process had JIT memory");
        for (size_t i = 0; i < summary->n_processes; i++)
                log_process(&summary->processes[i]);
}

static void warn_of_process(const struct traced_process *process, enum trace_timing timing)
{
        if (process->n_fast_reuses > 0 && timing != TIMING_NONE)
                log_warning("process %u changed the code at %" PRIu64 " address%s faster than the "
                            "trace tells the time, so perf may decode the earlier code just after",
                            process->pid, process->n_fast_reuses,
                            process->n_fast_reuses == 1 ? "" : "es");
        if (process->unknown_time > 0)
                log_warning("some code of process %u is unknown for %.6f s, and cannot be decoded",
                            process->pid, (double)process->unknown_time / NS_PER_S);
        if (process->watched_time == 0)
                log_warning("the memory of process %u was not watched, so patches and stubs that "
                            "its runtime does not report are missing; record with --exact-code",
                            process->pid);
}

void tracing_warn(const struct trace_summary *summary)
{
        if (summary->size == 0)
                log_warning("the trace is empty; with -S, only SIGUSR2 or -Se takes a snapshot");
        if (summary->n_losses > 0)
                log_warning("trace data was lost %" PRIu64 " time%s, as its buffer was full; give "
                            "perf a larger one, such as -m,64M",
                            summary->n_losses, summary->n_losses == 1 ? "" : "s");
        if (summary->clock.timing == TIMING_NONE)
                log_warning("the trace is timeless, so code that shared its addresses with other "
                            "code is left out; record without tsc=0");
        for (size_t i = 0; i < summary->n_processes; i++)
                warn_of_process(&summary->processes[i], summary->clock.timing);
}
