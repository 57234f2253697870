/* SPDX-License-Identifier: MIT */
#include "ctl/info-timers.h"

#include "base/log.h"
#include "store/timers.h"

static void output_compile_time(const struct timer_list *list, struct output *output)
{
        uint64_t total = 0, runtime = 0;

        for (size_t i = 0; i < list->count; i++) {
                const struct timer *timer = &list->timers[i];

                if (timer->role == TIMER_COMPILE) {
                        total += timer->total_ns;
                        runtime += timer->runtime_ns;
                }
        }
        if (total == 0) {
                output_unknown(output, "compile_time", NULL);
                return;
        }

        output_begin_object(output, "compile_time");
        output_duration(output, "seconds", "Compile time", total);
        output_duration(output, "runtime_seconds", "In the runtime", runtime);
        output_share(output, "runtime_share", (double)runtime / (double)total);
        output_end(output);
}

static void output_timer(const struct timer *timer, struct output *output)
{
        output_begin_row(output);
        output_text(output, "name", "TIMER", timer->name);
        output_text(output, "role", "ROLE", timer_role_name(timer->role));
        output_count(output, "count", "COUNT", timer->count);
        output_duration(output, "total_seconds", "TOTAL", timer->total_ns);
        if (timer->count > 0) {
                output_duration(output, "mean_seconds", "MEAN", timer->total_ns / timer->count);
                output_duration(output, "max_seconds", "MAX", timer->max_ns);
        } else {
                output_unknown(output, "mean_seconds", "MEAN");
                output_unknown(output, "max_seconds", "MAX");
        }
        if (timer->total_cycles > 0)
                output_count(output, "total_cycles", "CYCLES", timer->total_cycles);
        else
                output_unknown(output, "total_cycles", "CYCLES");
        output_end(output);
}

int info_output_timers(const struct history *history, struct output *output)
{
        CLEANUP(timer_list_deinit) struct timer_list list = { 0 };

        int r = timer_list_init(&list, history->entries);
        if (r < 0)
                return log_errno(r, "%m");

        output_compile_time(&list, output);
        output_begin_table(output, "timers");
        for (size_t i = 0; i < list.count; i++)
                output_timer(&list.timers[i], output);
        output_end(output);
        return 0;
}
