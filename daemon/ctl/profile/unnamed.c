/* SPDX-License-Identifier: MIT */
#include "ctl/profile/unnamed.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/runtimes/advice.h"

static uint64_t count_unnamed(const struct sample_counts *process)
{
        uint64_t sum = 0;

        for (size_t outcome = OUTCOME_UNKNOWN; outcome < OUTCOME_NATIVE; outcome++)
                sum += process->samples[outcome];
        return sum;
}

static int compare_unnamed(const void *left, const void *right)
{
        const struct sample_counts *a = left, *b = right;

        return compare_u64(count_unnamed(b), count_unnamed(a)) ?: compare_u64(a->pid, b->pid);
}

/* By now its pid may be that of another program. */
static bool still_runs(const struct sample_counts *process)
{
        char command[sizeof(process->command)];
        uint64_t start;

        return proc_read_start_ticks((pid_t)process->pid, &start) == 0 &&
               proc_read_command((pid_t)process->pid, command, sizeof(command)) == 0 &&
               (!process->command[0] || strcmp(command, process->command) == 0);
}

/* Sentences that follow the count, as a new string. */
static char *advise(const struct sample_counts *process, const struct unnamed_context *context)
{
        const struct attempt *attempt = attempts_find(context->attempts, (pid_t)process->pid);
        pid_t pid = still_runs(process) ? (pid_t)process->pid : 0;
        CLEANUP(advice_deinit) struct advice advice = { 0 };
        struct recognition found;

        if (attempt && attempt->outcome <= ATTEMPT_SKIPPED)
                return text_format(" It was not attached to: %s", attempt->message);
        if (process->samples[OUTCOME_UNCAPTURED] < count_unnamed(process))
                return text_format(" Its capture lacks that code. Run: jitdumpctl %s %u",
                                   pid ? "doctor" : "info", process->pid);

        if (!pid || recognize_process(pid, &found) < 0)
                recognize_command(process->command, &found);
        found.for_call_stacks = context->call_stacks;
        /* The daemon may have been a private one, which is gone. */
        advice_init(&advice, pid, &found, false);
        return text_format("%s%s%s%s", pid ? "" : " It has ended.",
                           pid || !advice.remedy ? advice.text : "", advice.remedy ? " Run: " : "",
                           advice.remedy ?: "");
}

void unnamed_log(const struct inject_report *report, const struct unnamed_context *context)
{
        CLEANUP(freep) struct sample_counts *processes = NULL;
        size_t n = 0;

        for (size_t i = 0; i < report->n_processes; i++)
                if (count_unnamed(&report->processes[i]) > 0 &&
                    !tree_has(context->told, (pid_t)report->processes[i].pid))
                        XAPPEND(processes, n, report->processes[i]);
        ARRAY_SORT(processes, n, compare_unnamed);

        for (size_t i = 0; i < n; i++) {
                const struct sample_counts *it = &processes[i];
                CLEANUP(freep) char *advice = allocated(advise(it, context));
                uint64_t unnamed = count_unnamed(it);

                log_info("process %u (%s) has no name for %" PRIu64 " of its %" PRIu64
                         " samples in JIT code.%s",
                         it->pid, it->command[0] ? it->command : "?", unnamed,
                         unnamed + it->samples[OUTCOME_NAMED] + it->samples[OUTCOME_INFERRED],
                         advice);
        }
}
