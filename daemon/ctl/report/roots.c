/* SPDX-License-Identifier: MIT */
#include "ctl/report/roots.h"

#include "base/alloc.h"

/* Adds up the samples of each outermost function, by its name. */
static void count_roots(const struct profile *profile, struct intern *names, uint64_t *counts)
{
        for (size_t i = 0; i < profile->n_samples; i++) {
                struct numbers stack = profile_stack(profile, profile->samples[i].stack);
                struct numbers frames = profile_frames_at(profile, stack.at[stack.count - 1]);
                uint32_t function = profile_frame(profile, frames.at[frames.count - 1])->function;

                counts[intern_string(
                        names,
                        profile_string(profile, profile_function(profile, function)->method))]++;
        }
}

void roots_compare(const struct profile *profile, const struct profile *base)
{
        size_t room = profile->functions.count + base->functions.count;
        CLEANUP(freep) uint64_t *ours = xcalloc(room, sizeof(*ours));
        CLEANUP(freep) uint64_t *theirs = xcalloc(room, sizeof(*theirs));
        CLEANUP(intern_deinit) struct intern names = { 0 };
        uint64_t apart = 0;

        count_roots(profile, &names, ours);
        count_roots(base, &names, theirs);
        for (size_t i = 0; i < names.count; i++)
                apart += 20 * ours[i] * base->n_samples < theirs[i] * profile->n_samples ? theirs[i]
                                                                                         : 0;
        if (2 * apart > base->n_samples)
                log_warning("most stacks of the base begin in other functions, and so match none; "
                            "record both in the same way, as with 'jitdumpctl record -g'");
}
