/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/diff-samples.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "ctl/runtimes/runtimes.h"
#include "disasm/name.h"

/* In standard deviations. Among hundreds of functions, two would be passed by chance. */
#define NOISE_LIMIT 3

/* At each end of the table for people. What is beyond noise is always shown. */
#define ENDS_SHOWN 5

static uint32_t find_function(struct slowdowns *slowdowns, const char *name)
{
        CLEANUP(buffer_deinit) struct buffer key = { 0 };

        name_append(&key, bytes_of_string(name), SIZE_MAX, true);
        buffer_append(&key, "", 1);
        exit_unless_allocated(!key.failed);

        uint32_t number = intern(&slowdowns->names, key.data, key.size);
        if (number == slowdowns->count)
                XAPPEND(slowdowns->all, slowdowns->count, (struct slowdown){ 0 });
        return number;
}

uint32_t slowdowns_find(struct slowdowns *slowdowns, const struct compilation *compilation)
{
        CLEANUP(freep) char *name = runtimes_method_name(compilation->name);

        return find_function(slowdowns, name);
}

/* Inlined code counts for the function that it was compiled into, since that has the code. */
static void add_run(struct slowdowns *slowdowns, size_t side)
{
        const struct subject *subject = slowdowns->subjects[side];
        const struct profile *profile = &subject->profile;
        CLEANUP(freep)
        uint32_t *numbers = xcalloc(profile->strings.count, sizeof(*numbers)); /* from 1 */
        CLEANUP(freep)
        uint32_t *counted = xcalloc(slowdowns->count + profile->strings.count, sizeof(*counted));

        for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
                struct numbers locations = profile_stack(profile, stack);
                struct weight weight = subject->stacks[stack];

                for (size_t i = 0; weight.samples > 0 && i < locations.count; i++) {
                        uint32_t name = subject_method_at(subject, locations.at[i]);

                        if (numbers[name] == 0)
                                numbers[name] =
                                        1 + find_function(slowdowns, profile_string(profile, name));

                        uint32_t number = numbers[name] - 1;
                        struct slowdown *it = &slowdowns->all[number];
                        if (i == 0)
                                weight_add(&it->self[side], weight);
                        if (counted[number] != stack + 1)
                                weight_add(&it->total[side], weight);
                        counted[number] = stack + 1;
                }
        }
}

int slowdowns_init(struct slowdowns *slowdowns, const struct subject *a, const struct subject *b)
{
        *slowdowns = (struct slowdowns){ .subjects = { a, b } };
        if (strcmp(subject_event(a), subject_event(b)) != 0)
                return log_errno(-EINVAL,
                                 "cannot compare %s in %s with %s in %s; record both with the "
                                 "same event, or name one that both have with --event",
                                 subject_event(a), a->history->path, subject_event(b),
                                 b->history->path);
        add_run(slowdowns, 0);
        add_run(slowdowns, 1);
        return 0;
}

void slowdowns_deinit(struct slowdowns *slowdowns)
{
        intern_deinit(&slowdowns->names);
        free(slowdowns->all);
}

static void find_hottest(struct slowdowns *slowdowns, struct diff_run *run, size_t side)
{
        for (struct compilation *it = run->compilations;
             it < run->compilations + run->n_compilations; it++) {
                if (it->measure.total.samples == 0)
                        continue;

                uint32_t number = slowdowns_find(slowdowns, it);
                struct compilation **hottest = &slowdowns->all[number].hottest[side];
                if (!*hottest || measure_compare(&it->measure, &(*hottest)->measure) < 0)
                        *hottest = it;
        }
}

int slowdowns_compare_code(struct slowdowns *slowdowns, struct diff_run *a, struct diff_run *b)
{
        find_hottest(slowdowns, a, 0);
        find_hottest(slowdowns, b, 1);
        for (struct slowdown *it = slowdowns->all; it < slowdowns->all + slowdowns->count; it++) {
                if (!it->hottest[0] && !it->hottest[1])
                        continue;

                struct compilation *old = it->hottest[0] ?: it->hottest[1]->partner;
                struct compilation *new = it->hottest[1] ?: it->hottest[0]->partner;
                int change = !old   ? CHANGE_ADDED
                             : !new ? CHANGE_REMOVED
                                    : diff_run_compare(a, b, old, new);
                if (change < 0)
                        return change;
                it->code = change_name(change);
        }
        return 0;
}

static double growth(const struct weight pair[2])
{
        return (double)pair[1].period - (double)pair[0].period;
}

/* The number of samples in a function is taken to have a Poisson distribution. */
static bool is_noise(const struct weight pair[2])
{
        return growth(pair) * growth(pair) <=
               NOISE_LIMIT * NOISE_LIMIT * (pair[0].variance + pair[1].variance);
}

static int compare_growth(const struct weight x[2], const struct weight y[2])
{
        return (growth(x) < growth(y)) - (growth(x) > growth(y));
}

int slowdown_compare(const struct slowdown *x, const struct slowdown *y)
{
        return compare_growth(x->self, y->self) ?: compare_growth(x->total, y->total);
}

bool slowdown_is_certain(const struct slowdown *slowdown)
{
        return growth(slowdown->self) > 0 && !is_noise(slowdown->self);
}

/* JSON has the periods themselves, which for a clock are nanoseconds. */
static void show_period(const struct slowdowns *slowdowns, const char *label, struct weight weight,
                        struct output *output)
{
        (slowdowns->subjects[0]->profile.counts_time ? output_duration : output_count)(
                output, NULL, label, weight.period);
}

static void output_growth(const struct slowdowns *slowdowns, const char *key, const char *label,
                          const struct weight pair[2], struct output *output)
{
        output_count_change(output, key, NULL, pair[0].period, pair[1].period);
        (slowdowns->subjects[0]->profile.counts_time
                 ? output_duration_change
                 : output_count_change)(output, NULL, label, pair[0].period, pair[1].period);
}

static void remark_on_growth(const struct weight pair[2], struct output *output)
{
        output_flag(output, "within_noise", NULL, is_noise(pair));
        if (is_noise(pair))
                output_remark(output, " (noise)");
        else if (pair[0].period > 0)
                output_remark(output, " (%+.0f%%)", 100 * growth(pair) / (double)pair[0].period);
}

void slowdowns_output_totals(const struct slowdowns *slowdowns, struct output *output)
{
        const struct weight pair[] = { slowdowns->subjects[0]->all, slowdowns->subjects[1]->all };

        output_begin_object(output, "samples");
        output_text(output, "event", "Event", subject_event(slowdowns->subjects[0]));
        for (size_t side = 0; side < 2; side++) {
                uint32_t pid = slowdowns->subjects[side]->pid;

                output_begin_object(output, side ? "b" : "a");
                output_count(output, "pid", NULL, pid);
                output_count(output, "samples", NULL, pair[side].samples);
                output_count(output, "period", NULL, pair[side].period);
                show_period(slowdowns, side ? "B" : "A", pair[side], output);
                output_remark(output, " in %" PRIu64 " samples of process %" PRIu32,
                              pair[side].samples, pid);
                output_end(output);
        }
        output_growth(slowdowns, "period_delta", "Difference", pair, output);
        remark_on_growth(pair, output);
        output_end(output);
}

static bool has_callees(const struct slowdown *it)
{
        return it->total[0].samples > it->self[0].samples ||
               it->total[1].samples > it->self[1].samples;
}

static void output_function(const struct slowdowns *slowdowns, uint32_t number,
                            struct output *output)
{
        const struct slowdown *it = &slowdowns->all[number];

        output_begin_row(output);
        for (size_t side = 0; side < 2; side++) {
                output_begin_object(output, side ? "b" : "a");
                measure_output(&(struct measure){ it->self[side], .total = it->total[side] },
                               slowdowns->subjects[side], output);
                output_count(output, "self_period", NULL, it->self[side].period);
                output_count(output, "total_period", NULL, it->total[side].period);
                show_period(slowdowns, side ? "SELF B" : "SELF A", it->self[side], output);
                output_end(output);
        }
        output_growth(slowdowns, "self_period_delta", "DIFFERENCE", it->self, output);
        remark_on_growth(it->self, output);
        output_growth(slowdowns, "total_period_delta", "WITH CALLEES", it->total, output);
        output_want_column(output, "WITH CALLEES", has_callees(it));
        output_text(output, "code", "CODE", it->code);
        output_text(output, "name", "FUNCTION", interned_string(&slowdowns->names, number));
        output_end(output);
}

static int compare_numbers(const void *left, const void *right, void *userdata)
{
        uint32_t x = *(const uint32_t *)left, y = *(const uint32_t *)right;
        const struct slowdown *all = userdata;

        return slowdown_compare(&all[x], &all[y]) ?: compare_u64(x, y);
}

void slowdowns_output(const struct slowdowns *slowdowns, bool all, struct output *output)
{
        CLEANUP(freep) uint32_t *order = xcalloc(slowdowns->count, sizeof(*order));
        size_t count = 0;

        for (uint32_t i = 0; i < slowdowns->count; i++) {
                const struct slowdown *it = &slowdowns->all[i];

                if (!it->is_hidden && it->total[0].samples + it->total[1].samples > 0)
                        order[count++] = i;
        }
        qsort_r(order, count, sizeof(*order), compare_numbers, slowdowns->all);

        output_begin_table(output, "functions");
        output_title(output, "Functions, by what got slower:");
        for (size_t i = 0; i < count; i++)
                if (all || i < ENDS_SHOWN || count - i <= ENDS_SHOWN ||
                    !is_noise(slowdowns->all[order[i]].self))
                        output_function(slowdowns, order[i], output);
        output_end(output);
}
