/* SPDX-License-Identifier: MIT */
/* What a verb looks at: a capture, or one process of a recording with its samples. */
#pragma once

#include "ctl/cli/verb.h"
#include "ctl/samples/profile.h"

/* Which process and event of a recording. A zeroed one leaves the choice to us. */
struct subject_choice {
        uint64_t pid;
        const char *event;
        bool shows_native_code;
};

#define SUBJECT_OPTIONS(choice)                                                                    \
        { "pid",                                                                                   \
          'p',                                                                                     \
          "PID",                                                                                   \
          "this process of a recording (default: the busiest)",                                    \
          .parse = verb_parse_count,                                                               \
          .to = &(choice).pid },                                                                   \
        {                                                                                          \
                "event", 'e', "NAME", "this event of a recording (default: the first)",            \
                        .text = &(choice).event                                                    \
        }

#define SUBJECT_HELP "In its place may stand the path of a recording, injected or not.\n"

/* Some samples. */
struct weight {
        uint64_t samples;
        uint64_t period; /* their sum */
        double variance; /* of that sum, were the recording taken again */
};

static inline void weight_add(struct weight *sum, struct weight more)
{
        sum->samples += more.samples;
        sum->period += more.period;
        sum->variance += more.variance;
}

struct subject {
        const struct history *history;
        struct history *capture; /* the same, unless it is of a recording */

        /* Of a recording. */
        struct profile profile;
        uint32_t pid;
        uint32_t source;
        struct weight all;     /* of the process */
        struct weight *stacks; /* likewise, for each of the profile's; NULL for a capture */
};

/* Logs notes and its failure. It needs subject_deinit() even then. */
int subject_init(struct subject *subject, const char *operand, struct subject_choice choice,
                 struct history_scope scope);
void subject_deinit(struct subject *subject);

static inline bool subject_has_samples(const struct subject *subject)
{
        return subject->stacks;
}

static inline const char *subject_event(const struct subject *subject)
{
        return profile_string(&subject->profile, subject->profile.event);
}

/* A string: the method whose code is at a location, and not one that was inlined there. */
static inline uint32_t subject_method_at(const struct subject *subject, uint32_t location)
{
        const struct profile *profile = &subject->profile;
        struct numbers frames = profile_frames_at(profile, location);

        return profile_function(profile,
                                profile_frame(profile, frames.at[frames.count - 1])->function)
                ->method;
}

/* Of all that the process's samples stand for. */
static inline double subject_share(const struct subject *subject, struct weight weight)
{
        return subject->all.period > 0 ? (double)weight.period / (double)subject->all.period : 0;
}

/* Words for a failure of listing_init(). */
const char *subject_strerror(const struct subject *subject, int error);
