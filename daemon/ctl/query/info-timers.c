/* SPDX-License-Identifier: MIT */
#include "ctl/query/info-timers.h"

#include "base/alloc.h"
#include "ctl/query/method.h"
#include "store/timers.h"

/* In nanoseconds. */
struct compilation {
        uint64_t total;
        uint64_t divided; /* the part of the total of which the runtime's share is known */
        uint64_t runtime;
};

static void compilation_add(struct compilation *compilation, uint64_t ns, bool divided,
                            uint64_t runtime_ns)
{
        compilation->total = sum_u64(compilation->total, ns);
        if (divided) {
                compilation->divided = sum_u64(compilation->divided, ns);
                compilation->runtime = sum_u64(compilation->runtime, min_u64(runtime_ns, ns));
        }
}

static struct compilation sum_timers(const struct timer_list *list)
{
        struct compilation sum = { 0 };

        for (size_t i = 0; i < list->count; i++)
                if (list->timers[i].role == TIMER_COMPILE)
                        compilation_add(&sum, list->timers[i].total_ns, true,
                                        list->timers[i].runtime_ns);
        return sum;
}

/* A failure is logged and leaves the sum unknown: the rest of the report is still of use. */
static struct compilation sum_methods(const struct history *history)
{
        CLEANUP(method_list_deinit) struct method_list list = { 0 };
        struct compilation sum = { 0 };

        /* Statistics are in the sidecar. */
        if (history->files.entries.size == 0 || method_list_init(&list, history) < 0)
                return sum;

        for (size_t i = 0; i < list.n_methods; i++) {
                struct method_facts facts;
                const struct statistics *statistics = &facts.statistics;

                if (method_read(&list.methods[i], history, &facts) < 0)
                        return (struct compilation){ 0 };
                if (statistics_has(statistics, STATISTIC_COMPILE_NS))
                        compilation_add(&sum, statistics->values[STATISTIC_COMPILE_NS],
                                        statistics_has(statistics, STATISTIC_RUNTIME_NS),
                                        statistics->values[STATISTIC_RUNTIME_NS]);
        }
        return sum;
}

static void output_compilation(const struct history *history, const struct timer_list *list,
                               struct output *output)
{
        struct compilation sum = sum_timers(list);
        bool timed = sum.total > 0;

        if (!timed)
                sum = sum_methods(history);
        if (sum.total == 0) {
                output_unknown(output, "compilation", NULL);
                return;
        }

        output_begin_object(output, "compilation");
        output_text(output, "source", NULL, timed ? "timers" : "methods");
        output_duration(output, "seconds", "Compile time", sum.total);
        if (sum.divided > 0) {
                output_duration(output, "runtime_seconds", "In the runtime", sum.runtime);
                output_share(output, "runtime_share", (double)sum.runtime / (double)sum.divided);
        } else {
                output_unknown(output, "runtime_seconds", NULL);
                output_unknown(output, "runtime_share", NULL);
        }
        output_end(output);
}

static void output_timer(const struct timer *timer, struct output *output)
{
        output_begin_row(output);
        output_text(output, "name", "TIMER", timer->name);
        output_text(output, "role", "ROLE", timer_role_name(timer->role));
        output_count(output, "count", "COUNT", timer->count);
        output_duration(output, "total_seconds", "TOTAL", timer->total_ns);
        OUTPUT_IF(timer->count > 0, output_duration, output, "mean_seconds", "MEAN",
                  timer->total_ns / timer->count);
        OUTPUT_IF(timer->count > 0, output_duration, output, "max_seconds", "MAX", timer->max_ns);
        OUTPUT_IF(timer->total_cycles > 0, output_count, output, "total_cycles", "CYCLES",
                  timer->total_cycles);
        output_end(output);
}

void info_output_timers(const struct history *history, struct output *output)
{
        CLEANUP(timer_list_deinit) struct timer_list list = { 0 };

        exit_unless_allocated(timer_list_init(&list, history->files.entries) == 0);
        output_compilation(history, &list, output);
        output_begin_table(output, "timers");
        for (size_t i = 0; i < list.count; i++)
                output_timer(&list.timers[i], output);
        output_end(output);
}
