/* SPDX-License-Identifier: MIT */
#include "ctl/report/paths.h"

#include "base/alloc.h"
#include "disasm/name.h"

void paths_deinit(struct paths *paths)
{
        intern_deinit(&paths->strings);
        intern_deinit(&paths->labels);
        intern_deinit(&paths->lists);
        free(paths->all);
        free(paths->ranks);
}

/* A new array, by function. */
static uint32_t *add_labels(struct paths *paths, const struct profile *profile, bool by_method,
                            bool diffable)
{
        uint32_t *labels = xcalloc(profile->functions.count, sizeof(*labels));
        CLEANUP(buffer_deinit) struct buffer name = { 0 };

        for (uint32_t i = 0; i < profile->functions.count; i++) {
                const struct profile_function *it = profile_function(profile, i);

                name.size = 0;
                name_append(
                        &name,
                        bytes_of_string(profile_string(profile, by_method ? it->method : it->name)),
                        SIZE_MAX, diffable);
                buffer_append(&name, "", 1);
                exit_unless_allocated(!name.failed);

                struct label label = { .name = intern(&paths->strings, name.data, name.size) };
                if (by_method) {
                        label.tier = intern_string(&paths->strings, profile_tier(profile, i));
                        label.kind = it->kind;
                }
                labels[i] = INTERN(&paths->labels, label);
        }
        return labels;
}

static void add_profile(struct paths *paths, const struct profile *profile, const uint32_t *labels,
                        bool is_base)
{
        CLEANUP(freep) uint64_t *counts = profile_count_stacks(profile);
        CLEANUP(buffer_deinit) struct buffer buffer = { 0 };

        for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
                if (counts[stack] == 0)
                        continue;

                struct numbers functions = profile_expand(profile, stack, &buffer);
                for (size_t i = 0; i < functions.count; i++)
                        ((uint32_t *)buffer.data)[i] = labels[functions.at[i]];

                uint32_t number = intern(&paths->lists, buffer.data, buffer.size);
                if (number == paths->count)
                        XAPPEND(paths->all, paths->count, (struct path){ 0 });
                *(is_base ? &paths->all[number].base_samples : &paths->all[number].samples) +=
                        counts[stack];
        }
}

static int compare_strings(const void *left, const void *right, void *strings)
{
        return strcmp(interned_string(strings, *(const uint32_t *)left),
                      interned_string(strings, *(const uint32_t *)right));
}

static void rank_strings(struct paths *paths)
{
        size_t count = paths->strings.count;
        CLEANUP(freep) uint32_t *order = xcalloc(count, sizeof(*order));

        paths->ranks = xcalloc(count, sizeof(*paths->ranks));
        for (uint32_t i = 0; i < count; i++)
                order[i] = i;
        qsort_r(order, count, sizeof(*order), compare_strings, &paths->strings);
        for (uint32_t i = 0; i < count; i++)
                paths->ranks[order[i]] = i;
}

static int compare_paths(const void *left, const void *right, void *userdata)
{
        struct numbers a = ((const struct path *)left)->labels,
                       b = ((const struct path *)right)->labels;
        const struct paths *paths = userdata;

        for (size_t i = 0; i < a.count && i < b.count; i++) {
                if (a.at[i] == b.at[i])
                        continue;

                int order = compare_u64(paths->ranks[paths_label(paths, a.at[i])->name],
                                        paths->ranks[paths_label(paths, b.at[i])->name]);
                if (order != 0)
                        return order;
        }
        return compare_u64(a.count, b.count);
}

void paths_init(struct paths *paths, const struct report *report, bool by_method)
{
        const struct profile *const profiles[] = { report->profile, report->base };

        *paths = (struct paths){ 0 };
        for (size_t i = 0; i < N_ELEMENTS(profiles) && profiles[i]; i++) {
                CLEANUP(freep)
                uint32_t *labels = add_labels(paths, profiles[i], by_method, report->base != NULL);

                add_profile(paths, profiles[i], labels, i > 0);
        }
        for (uint32_t i = 0; i < paths->count; i++)
                paths->all[i].labels = interned_numbers(&paths->lists, i);
}

void paths_sort(struct paths *paths)
{
        rank_strings(paths);
        if (paths->all)
                qsort_r(paths->all, paths->count, sizeof(*paths->all), compare_paths, paths);
}
