/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/diff-report.h"

#include <inttypes.h>

#define RETIMED_SHOWN 10

/* An amount in both runs. A method counts as 0 in a run that lacks it. */
struct amounts {
        uint64_t a, b;
};

static uint64_t distance(struct amounts amounts)
{
        return distance_u64(amounts.a, amounts.b);
}

static void amounts_add(struct amounts *sum, struct amounts more)
{
        sum->a = sum_u64(sum->a, more.a);
        sum->b = sum_u64(sum->b, more.b);
}

static struct amounts row_sizes(const struct diff_row *row)
{
        return (struct amounts){ row->a ? row->a->version->size : 0,
                                 row->b ? row->b->version->size : 0 };
}

static bool has_time(const struct compilation *compilation)
{
        return statistics_has(&compilation->statistics, STATISTIC_COMPILE_NS);
}

static bool row_is_timed(const struct diff_row *row)
{
        return (!row->a || has_time(row->a)) && (!row->b || has_time(row->b));
}

static struct amounts row_times(const struct diff_row *row)
{
        if (!row_is_timed(row))
                return (struct amounts){ 0 };
        return (struct amounts){ row->a ? row->a->statistics.values[STATISTIC_COMPILE_NS] : 0,
                                 row->b ? row->b->statistics.values[STATISTIC_COMPILE_NS] : 0 };
}

static uint64_t period_of(const struct compilation *compilation)
{
        return compilation ? compilation->measure.self.period : 0;
}

/* Whether it is listed without --all. */
static bool row_is_news(const struct diff_report *report, const struct diff_row *row)
{
        return row->change < CHANGE_UNCHANGED ||
               (report->has_samples && diff_row_is_sampled(row) &&
                slowdown_is_certain(&report->slowdowns.all[row->function]));
}

static int compare_by_samples(const struct diff_report *report, const struct diff_row *x,
                              const struct diff_row *y)
{
        const struct slowdown *all = report->slowdowns.all;
        int order = diff_row_is_sampled(y) - diff_row_is_sampled(x);

        if (order != 0 || !diff_row_is_sampled(x))
                return order;
        order = slowdown_compare(&all[x->function], &all[y->function])
                        ?: compare_u64(x->function, y->function);
        return order
                       ?: compare_u64(period_of(y->b) + period_of(x->a),
                                      period_of(x->b) + period_of(y->a));
}

static int compare_rows(const void *left, const void *right, void *userdata)
{
        const struct diff_row *x = left, *y = right;
        const struct diff_report *report = userdata;
        int order = row_is_news(report, y) - row_is_news(report, x);

        order = order ?: report->has_samples ? compare_by_samples(report, x, y) : 0;
        order = order ?: compare_u64(distance(row_sizes(y)), distance(row_sizes(x)));
        order = order ?: compare_u64(distance(row_times(y)), distance(row_times(x)));
        order = order ?: compare_u64(row_sizes(y).b, row_sizes(x).b);
        return order ?: compare_u64((uintptr_t)x->a, (uintptr_t)y->a) ?: compare_u64((uintptr_t)x->b, (uintptr_t)y->b);
}

static const char *tier_of(const struct compilation *compilation)
{
        return compilation->statistics.opt_level[0] ? compilation->statistics.opt_level : NULL;
}

static void output_side(struct output *output, const struct subject *subject, const char *key,
                        const char *size_label, const struct compilation *compilation)
{
        if (!compilation) {
                output_unknown(output, key, size_label);
                return;
        }
        output_begin_object(output, key);
        output_address(output, "address", NULL, compilation->version->address);
        output_count(output, "method_index", NULL, compilation->statistics.method_index);
        output_text(output, "opt_level", NULL, tier_of(compilation));
        output_count(output, "code_bytes", size_label, compilation->version->size);
        OUTPUT_IF(has_time(compilation), output_seconds, output, "compile_time", NULL,
                  compilation->statistics.values[STATISTIC_COMPILE_NS]);
        if (subject_has_samples(subject))
                measure_output(&compilation->measure, subject, output);
        output_end(output);
}

static void output_unified(struct output *output, char *unified)
{
        output_begin_list(output, "diff");
        for (char *line; (line = strsep(&unified, "\n")) && unified;)
                output_text(output, "", NULL, line);
        output_end(output);
}

static void output_tier(struct output *output, const struct diff_row *row)
{
        const struct compilation *oldest = row->a ?: row->newest;
        bool differs = strcmp(oldest->statistics.opt_level, row->newest->statistics.opt_level) != 0;

        output_text(output, "opt_level", NULL, tier_of(row->newest));
        output_text(output, NULL, "TIER", tier_of(oldest));
        if (differs)
                output_remark(output, " -> %s", tier_of(row->newest) ?: "-");
        output_want_column(output, "TIER", differs || tier_of(oldest));
}

static void output_row(struct output *output, const struct diff_report *report,
                       const struct diff_row *row, bool json)
{
        struct amounts sizes = row_sizes(row), times = row_times(row);

        output_begin_row(output);
        output_text(output, "change", "CHANGE", change_name(row->change));
        if (report->has_samples) {
                OUTPUT_IF(row->a, output_count, output, NULL, "SAMPLES A",
                          row->a->measure.self.samples);
                OUTPUT_IF(row->b, output_count, output, NULL, "SAMPLES B",
                          row->b->measure.self.samples);
        }
        output_side(output, &report->a.subject, "a", "BYTES A", row->a);
        output_side(output, &report->b.subject, "b", "BYTES B", row->b);
        output_count_change(output, "code_bytes_delta", "DELTA", sizes.a, sizes.b);
        if (row_is_timed(row))
                output_duration_change(output, "compile_time_delta", "COMPILE TIME", times.a,
                                       times.b);
        else
                output_unknown(output, "compile_time_delta", "COMPILE TIME");
        output_want_column(output, "COMPILE TIME", row_is_timed(row));
        output_tier(output, row);
        output_text(output, "name", "NAME", (const char *)row->newest->name.data);
        if (json && row->unified)
                output_unified(output, row->unified);
        output_end(output);
}

static void remark_on_total(struct output *output, struct amounts total)
{
        if (total.a > 0)
                output_remark(output, " (%+.2f%%)",
                              100 * ((double)total.b - (double)total.a) / (double)total.a);
}

static void output_totals(struct output *output, const struct diff_report *report)
{
        uint64_t counts[CHANGE_COUNT] = { 0 };
        struct amounts sizes = { 0 }, times = { 0 };
        bool timed = false;

        for (const struct diff_row *row = report->rows; row < report->rows + report->n_rows;
             row++) {
                counts[row->change]++;
                amounts_add(&sizes, row_sizes(row));
                amounts_add(&times, row_times(row));
                timed |= row_is_timed(row);
        }

        output_begin_object(output, "totals");
        for (enum change change = 0; change < CHANGE_UNKNOWN; change++)
                output_count(output, change_name(change), NULL, counts[change]);
        output_count(output, NULL, "Methods", counts[CHANGE_ADDED]);
        output_remark(output,
                      " added, %" PRIu64 " removed, %" PRIu64 " changed, %" PRIu64 " unchanged",
                      counts[CHANGE_REMOVED], counts[CHANGE_CHANGED], counts[CHANGE_UNCHANGED]);
        if (counts[CHANGE_UNKNOWN] > 0)
                output_remark(output, ", %" PRIu64 " of equal size whose bytes were not kept",
                              counts[CHANGE_UNKNOWN]);
        if (subject_has_samples(&report->a.subject) || subject_has_samples(&report->b.subject))
                output_count(output, change_name(CHANGE_UNKNOWN), NULL, counts[CHANGE_UNKNOWN]);
        output_count(output, "code_bytes_a", "Code bytes", sizes.a);
        output_remark(output, " -> %" PRIu64, sizes.b);
        remark_on_total(output, sizes);
        output_count(output, "code_bytes_b", NULL, sizes.b);
        if (timed) {
                output_duration(output, "compile_time_a", "Compile time A", times.a);
                output_duration(output, "compile_time_b", "Compile time B", times.b);
                remark_on_total(output, times);
        } else {
                output_unknown(output, "compile_time_a", NULL);
                output_unknown(output, "compile_time_b", NULL);
        }
        if (!report->sizes_only)
                output_count(output, NULL, "Loops realigned", report->loops.n_loops);
        output_end(output);
}

static int compare_retimed(const void *left, const void *right)
{
        const struct diff_row *x = left, *y = right;
        int order = (x->change != CHANGE_UNCHANGED) - (y->change != CHANGE_UNCHANGED);

        order = order ?: compare_u64(distance(row_times(y)), distance(row_times(x)));
        order = order ?: compare_u64(row_sizes(y).b, row_sizes(x).b);
        return order ?: compare_u64((uintptr_t)x->a, (uintptr_t)y->a);
}

/* Of the rows from `first` on, which it reorders. */
static void output_retimed(struct output *output, struct diff_report *report, size_t first,
                           bool json)
{
        if (first < report->n_rows)
                qsort(report->rows + first, report->n_rows - first, sizeof(*report->rows),
                      compare_retimed);

        output_begin_table(output, "retimed");
        output_title(output, "Unchanged methods whose compile time moved most:");
        for (size_t i = first; i < min_u64(first + RETIMED_SHOWN, report->n_rows); i++)
                if (report->rows[i].change == CHANGE_UNCHANGED &&
                    distance(row_times(&report->rows[i])) > 0)
                        output_row(output, report, &report->rows[i], json);
        output_end(output);
}

int diff_report_print(struct diff_report *report, bool json, bool all)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);
        size_t next = 0;

        if (report->n_rows > 0)
                qsort_r(report->rows, report->n_rows, sizeof(*report->rows), compare_rows, report);

        output_text(output, "compared", report->sizes_only ? "Compared" : NULL,
                    report->sizes_only ? "sizes" : "code");
        if (report->sizes_only)
                output_remark(output, " only, since %s", report->sizes_only);

        if (report->has_samples)
                slowdowns_output_totals(&report->slowdowns, output);
        output_totals(output, report);
        if (report->has_samples)
                slowdowns_output(&report->slowdowns, all || json, output);

        /* Of two recordings, people see only the code that ran. */
        bool only_sampled = report->has_samples && !all && !json;
        output_begin_table(output, "methods");
        if (only_sampled)
                output_title(output,
                             "Sampled compilations that differ, or whose function got slower:");
        for (; next < report->n_rows && (all || row_is_news(report, &report->rows[next])); next++)
                if (!only_sampled || diff_row_is_sampled(&report->rows[next]))
                        output_row(output, report, &report->rows[next], json);
        output_end(output);

        output_retimed(output, report, next, json);
        shifted_loops_output(&report->loops, only_sampled, output);
        int r = output_print(output);

        for (size_t i = 0; r == 0 && !json && i < report->n_rows; i++)
                if (report->rows[i].unified)
                        printf("\n%s", report->rows[i].unified);
        return r;
}
