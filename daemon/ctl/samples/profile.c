/* SPDX-License-Identifier: MIT */
#include "ctl/samples/profile.h"

#include "base/alloc.h"
#include "symbolize/sources.h"

const char *frame_kind_name(enum frame_kind kind)
{
        static const char *const names[FRAME_KIND_COUNT] = {
                [FRAME_UNKNOWN] = "unknown",   [FRAME_NATIVE] = "native",
                [FRAME_KERNEL] = "kernel",     [FRAME_INTERPRETED] = "interpreted",
                [FRAME_COMPILED] = "compiled", [FRAME_INLINED] = "inlined",
        };

        return names[kind];
}

void profile_deinit(struct profile *profile)
{
        struct intern *tables[] = { &profile->strings,     &profile->functions, &profile->frames,
                                    &profile->frame_lists, &profile->locations, &profile->codes,
                                    &profile->stacks };

        for (size_t i = 0; i < N_ELEMENTS(tables); i++)
                intern_deinit(tables[i]);
        if (profile->owned)
                sources_deinit(profile->owned);
        free(profile->owned);
        free(profile->samples);
        free(profile->threads);
        free(profile->sources);
        *profile = (struct profile){ 0 };
}

const char *profile_tier(const struct profile *profile, uint32_t function)
{
        const struct profile_function *it = profile_function(profile, function);

        return it->tier ? profile_string(profile, it->tier) : frame_kind_name(it->kind);
}

uint64_t *profile_count_stacks(const struct profile *profile)
{
        uint64_t *counts = xcalloc(profile->stacks.count, sizeof(*counts));

        for (size_t i = 0; i < profile->n_samples; i++)
                counts[profile->samples[i].stack]++;
        return counts;
}

struct numbers profile_expand(const struct profile *profile, uint32_t stack, struct buffer *buffer)
{
        struct numbers locations = profile_stack(profile, stack);

        buffer->size = 0;
        for (size_t i = locations.count; i-- > 0;) {
                struct numbers frames = profile_frames_at(profile, locations.at[i]);
                uint32_t *next = allocated(buffer_extend(buffer, frames.count * sizeof(*next)));

                for (size_t j = frames.count; j-- > 0;)
                        *next++ = profile_frame(profile, frames.at[j])->function;
        }
        return (struct numbers){ (const uint32_t *)buffer->data, buffer->size / sizeof(uint32_t) };
}

double profile_scale(const struct profile *profile, const struct profile *base)
{
        if (profile->total_period == 0 || base->total_period == 0)
                return 1;
        return (double)base->total_period / (double)base->n_samples /
               ((double)profile->total_period / (double)profile->n_samples);
}

bool profile_has_uneven_periods(const struct profile *profile)
{
        for (size_t i = 1; i < profile->n_samples; i++)
                if (profile->samples[i].period != profile->samples[0].period)
                        return true;
        return false;
}

static int compare_samples(const void *left, const void *right, void *profile)
{
        const struct profile_sample *a = left, *b = right;

        return compare_u64(profile_leaf(profile, a->stack), profile_leaf(profile, b->stack)) ?: compare_u64(a->stack, b->stack) ?: compare_u64(a->time, b->time);
}

/* Systematic resampling. In this order, no function's own samples and no stack's are off by one. */
void profile_even_out(struct profile *profile)
{
        size_t count = profile->n_samples, taken = 0;
        struct profile_sample *even = xcalloc(count, sizeof(*even));
        double mean = 0, sum = 0;

        for (size_t i = 0; i < count; i++)
                mean += (double)profile->samples[i].period / (double)count;
        qsort_r(profile->samples, count, sizeof(*even), compare_samples, profile);
        for (size_t i = 0; i < count; i++) {
                sum += (double)profile->samples[i].period;
                for (; taken < count && ((double)taken + 0.5) * mean <= sum; taken++) {
                        even[taken] = profile->samples[i];
                        even[taken].period = profile->total_period / count;
                }
        }
        free(profile->samples);
        profile->samples = even;
        profile->n_samples = taken;
}
