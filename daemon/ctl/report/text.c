/* SPDX-License-Identifier: MIT */
/* The hottest functions and threads, as tables or JSON. All tiers of a function share a row. */
#include "base/text.h"
#include "base/alloc.h"
#include "ctl/cli/output.h"
#include "ctl/report/report.h"

#define THREADS_SHOWN 10
#define TIERS_SHOWN 3

/* Shares and order go by the periods, as in perf. */
struct amount {
        uint64_t samples, period;
};

struct tally {
        struct amount self, total;
        uint32_t last_stack; /* from 1; so that a recursion counts once */
};

struct tier {
        const char *name;
        enum frame_kind kind;
        struct tally tally;
};

struct row {
        const char *name, *module;
        struct tally tally;
        struct tier *tiers;
        size_t n_tiers;
};

struct table {
        const struct report *report;
        struct output *output;
        struct row *rows;
        size_t n_rows;
        bool has_stacks;
};

/* Where a function is counted. */
struct cell {
        uint32_t row, tier;
};

static void amount_add(struct amount *sum, struct amount more)
{
        sum->samples += more.samples;
        sum->period += more.period;
}

static double share_of(const struct profile *profile, struct amount amount)
{
        return (double)amount.period / (double)profile->total_period;
}

static void table_deinit(struct table *table)
{
        for (size_t i = 0; i < table->n_rows; i++)
                free(table->rows[i].tiers);
        free(table->rows);
        output_free(table->output);
}

static struct cell add_function(struct table *table, struct intern *known, uint32_t function)
{
        const struct profile *profile = table->report->profile;
        const struct profile_function *it = profile_function(profile, function);
        const uint32_t key[] = { it->method, it->module };
        struct cell cell = { INTERN(known, key), 0 };

        struct row *row = &table->rows[cell.row];
        const char *tier = profile_tier(profile, function);

        table->n_rows = known->count;
        row->name = profile_string(profile, it->method);
        row->module = profile_string(profile, it->module);
        while (cell.tier < row->n_tiers && strcmp(row->tiers[cell.tier].name, tier) != 0)
                cell.tier++;
        if (cell.tier == row->n_tiers)
                XAPPEND(row->tiers, row->n_tiers, (struct tier){ tier, .kind = it->kind });
        return cell;
}

/* A function that a stack has several times counts in the tier of its innermost frame. */
static void count_stack(struct table *table, const struct cell *cells, uint32_t stack,
                        struct numbers functions, struct amount amount)
{
        for (size_t i = functions.count; i-- > 0;) {
                struct cell cell = cells[functions.at[i]];
                struct row *row = &table->rows[cell.row];
                struct amount self = i + 1 == functions.count ? amount : (struct amount){ 0 };

                if (row->tally.last_stack == stack + 1)
                        continue;
                row->tally.last_stack = stack + 1;
                amount_add(&row->tally.self, self);
                amount_add(&row->tally.total, amount);
                amount_add(&row->tiers[cell.tier].tally.self, self);
                amount_add(&row->tiers[cell.tier].tally.total, amount);
        }
}

static void count(struct table *table)
{
        const struct profile *profile = table->report->profile;
        CLEANUP(freep) struct cell *cells = xcalloc(profile->functions.count, sizeof(*cells));
        CLEANUP(freep) struct amount *amounts = xcalloc(profile->stacks.count, sizeof(*amounts));
        CLEANUP(intern_deinit) struct intern known = { 0 };
        CLEANUP(buffer_deinit) struct buffer buffer = { 0 };

        table->rows = xcalloc(profile->functions.count, sizeof(*table->rows));
        for (uint32_t i = 0; i < profile->functions.count; i++)
                cells[i] = add_function(table, &known, i);
        for (size_t i = 0; i < profile->n_samples; i++)
                amount_add(&amounts[profile->samples[i].stack],
                           (struct amount){ 1, profile->samples[i].period });
        for (uint32_t i = 0; i < profile->stacks.count; i++) {
                if (amounts[i].samples == 0)
                        continue;
                count_stack(table, cells, i, profile_expand(profile, i, &buffer), amounts[i]);
                table->has_stacks |= profile_stack(profile, i).count > 1;
        }
}

static int compare_tallies(const struct tally *a, const struct tally *b, const bool *by_self)
{
        return (*by_self ? compare_u64(b->self.period, a->self.period) : 0) ?: compare_u64(b->total.period, a->total.period) ?: compare_u64(b->self.period, a->self.period);
}

static int compare_rows(const void *left, const void *right, void *by_self)
{
        const struct row *a = left, *b = right;

        return compare_tallies(&a->tally, &b->tally, by_self) ?: strcmp(a->name, b->name) ?: strcmp(a->module, b->module);
}

static int compare_tiers(const void *left, const void *right, void *by_self)
{
        const struct tier *a = left, *b = right;

        return compare_tallies(&a->tally, &b->tally, by_self) ?: strcmp(a->name, b->name);
}

static uint64_t period_of(const struct tally *tally, bool by_self)
{
        return by_self ? tally->self.period : tally->total.period;
}

/* Code from a file is best told by that, and a single tier needs no share. */
static void remark_on_tiers(struct output *output, const struct row *row, bool by_self)
{
        double all = (double)period_of(&row->tally, by_self);

        if (*row->module) {
                output_remark(output, "%s", basename(row->module));
                return;
        }
        for (size_t i = 0; i < row->n_tiers; i++) {
                double share = (double)period_of(&row->tiers[i].tally, by_self) / all;

                if (i == TIERS_SHOWN || (i > 0 && share < 0.005))
                        return;
                output_remark(output, "%s%s", i > 0 ? ", " : "", row->tiers[i].name);
                if (share < 0.995)
                        output_remark(output, " %.0f%%", 100 * share);
        }
}

static void output_row(const struct table *table, struct row *row, bool by_self)
{
        const struct profile *profile = table->report->profile;
        struct output *output = table->output;

        qsort_r(row->tiers, row->n_tiers, sizeof(*row->tiers), compare_tiers, &by_self);
        output_begin_row(output);
        output_text(output, "name", NULL, row->name);
        output_text(output, "module", NULL, *row->module ? row->module : NULL);
        output_count(output, "self", NULL, row->tally.self.samples);
        output_count(output, "total", NULL, row->tally.total.samples);
        output_percent(output, "self_share", "SELF", share_of(profile, row->tally.self));
        output_percent(output, "total_share", "TOTAL", share_of(profile, row->tally.total));
        output_text(output, NULL, "TIERS OR FILE", "");
        if (!table->report->json)
                remark_on_tiers(output, row, by_self);
        output_text(output, NULL, "FUNCTION", row->name);

        output_begin_list(output, "tiers");
        for (const struct tier *it = row->tiers;
             it < row->tiers + row->n_tiers && it->tally.total.samples > 0; it++) {
                output_begin_object(output, "");
                output_text(output, "tier", NULL, it->name);
                output_text(output, "kind", NULL, frame_kind_name(it->kind));
                output_count(output, "self", NULL, it->tally.self.samples);
                output_count(output, "total", NULL, it->tally.total.samples);
                output_end(output);
        }
        output_end(output);
        output_end(output);
}

/* JSON has one list, in which those that only call others come last. */
static void output_functions(struct table *table, const char *title, bool by_self)
{
        size_t count = min_u64(table->n_rows, table->report->top ?: SIZE_MAX);

        qsort_r(table->rows, table->n_rows, sizeof(*table->rows), compare_rows, &by_self);
        output_begin_table(table->output, "functions");
        output_title(table->output, title);
        for (size_t i = 0;
             i < count && period_of(&table->rows[i].tally, by_self && !table->report->json) > 0;
             i++)
                output_row(table, &table->rows[i], by_self);
        output_end(table->output);
}

struct busy_thread {
        struct amount amount;
        const struct profile_thread *thread;
};

static int compare_threads(const void *left, const void *right)
{
        const struct busy_thread *a = left, *b = right;

        return compare_u64(b->amount.period, a->amount.period)
                       ?: compare_u64(a->thread->tid, b->thread->tid);
}

static void output_threads(const struct report *report, struct output *output)
{
        const struct profile *profile = report->profile;
        CLEANUP(freep) struct busy_thread *all = xcalloc(profile->n_threads, sizeof(*all));
        size_t count = report->json || report->top == 0
                               ? profile->n_threads
                               : min_u64(profile->n_threads, THREADS_SHOWN);

        for (size_t i = 0; i < profile->n_threads; i++)
                all[i].thread = &profile->threads[i];
        for (size_t i = 0; i < profile->n_samples; i++)
                amount_add(&all[profile->samples[i].thread].amount,
                           (struct amount){ 1, profile->samples[i].period });
        qsort(all, profile->n_threads, sizeof(*all), compare_threads);

        output_begin_table(output, "threads");
        output_title(output,
                     count < profile->n_threads
                             ? TEXT_PRINT(64, "The busiest of %zu threads:", profile->n_threads)
                             : "Threads:");
        for (const struct busy_thread *it = all; it < all + count; it++) {
                output_begin_row(output);
                output_count(output, "samples", NULL, it->amount.samples);
                output_percent(output, "share", "SHARE", share_of(profile, it->amount));
                output_count(output, "pid", "PID", it->thread->pid);
                output_count(output, "tid", "TID", it->thread->tid);
                output_text(output, "name", "THREAD",
                            it->thread->name ? profile_string(profile, it->thread->name) : NULL);
                output_end(output);
        }
        output_end(output);
}

static void output_summary(const struct table *table)
{
        const struct profile *profile = table->report->profile;
        struct amount kinds[FRAME_KIND_COUNT] = { 0 };
        struct output *output = table->output;
        const char *separator = "";

        for (const struct row *row = table->rows; row < table->rows + table->n_rows; row++)
                for (size_t i = 0; i < row->n_tiers; i++)
                        amount_add(&kinds[row->tiers[i].kind], row->tiers[i].tally.self);

        output_text(output, "recording", "Recording", profile_string(profile, profile->path));
        output_duration(output, "duration_s", "Duration", profile->last - profile->first);
        output_count(output, "samples", "Samples", profile->n_samples);
        output_remark(output, " of %s", profile_string(profile, profile->event));
        output_text(output, "event", NULL, profile_string(profile, profile->event));
        output_count(output, "period", NULL, profile->total_period);
        output_text(output, NULL, "Taken in", "");
        output_begin_object(output, "kinds");
        for (enum frame_kind kind = FRAME_KIND_COUNT; kind-- > 0;) {
                output_count(output, frame_kind_name(kind), NULL, kinds[kind].samples);
                if (kinds[kind].samples == 0)
                        continue;
                output_remark(output, "%s%s %.1f%%", separator, frame_kind_name(kind),
                              100 * share_of(profile, kinds[kind]));
                separator = ", ";
        }
        output_end(output);
}

int text_write(const struct report *report)
{
        CLEANUP(table_deinit)
        struct table table = { report, .output = output_new(OUTPUT_OBJECT, report->json) };

        count(&table);
        output_summary(&table);
        output_functions(&table, "By their own samples:", true);
        if (table.has_stacks && !report->json)
                output_functions(&table, "With all that they call:", false);
        output_threads(report, table.output);
        return output_print_to(table.output, report->out);
}
