/* SPDX-License-Identifier: MIT */
/*
 * A recording's samples of one event, with their stacks as named frames. Its parts refer to each
 * other by number. Times are the recording's, in its histories too. All strings are safe text.
 */
#pragma once

#include "base/intern.h"
#include "store/history.h"

#define PROFILE_NONE UINT32_MAX

enum frame_kind {
        FRAME_UNKNOWN, /* also what ends a truncated stack */
        FRAME_NATIVE,
        FRAME_KERNEL,
        FRAME_INTERPRETED,
        FRAME_COMPILED, /* by a JIT */
        FRAME_INLINED,
        FRAME_KIND_COUNT,
};

/* "unknown", "native", "kernel", "interpreted", "compiled" or "inlined". */
const char *frame_kind_name(enum frame_kind kind);

/* A function in one way of running it. All but the kind are strings, of which number 0 is "". */
struct profile_function {
        uint32_t name;   /* as perf shows it */
        uint32_t method; /* that name without the mark of a tier, and so shared by its versions */
        uint32_t module; /* the path of its file; "" for JIT code */
        uint32_t tier;   /* of compiled code, if that is known */
        uint32_t kind;
};

struct profile_frame {
        uint32_t function;
        uint32_t file, line; /* a string; both 0 if unknown */
};

/* What an address of a stack stood for. */
struct profile_location {
        uint64_t address;
        uint32_t frames;    /* a list, from the innermost that was inlined to the function itself */
        uint32_t code;      /* or PROFILE_NONE, unless it is in a version of JIT code or bytecode */
        uint32_t offset;    /* in that; for a caller, somewhere within the call */
        uint32_t is_caller; /* else it is where the thread was, in user mode or in the kernel */
};

/* A version that some stack has. */
struct profile_code {
        uint32_t source;
        uint32_t version; /* its index in that history's timeline */
};

/* A capture or a dump. From an injected recording, only sampled versions have their bytes. */
struct profile_source {
        const struct history *history;
        uint32_t pid; /* in the recording */
};

/* An id has several of these if an exec or its reuse has brought another name. */
struct profile_thread {
        uint32_t pid, tid;
        uint32_t name, process_name; /* strings: the last that they had */
};

struct profile_sample {
        uint64_t time;
        uint64_t period; /* how much of the event it stands for; not 0 */
        uint32_t stack;  /* a list of locations, from the innermost; never empty */
        uint32_t thread;
};

/* A zeroed one is empty. */
struct profile {
        uint32_t path, event;  /* strings */
        bool counts_time;      /* the event's periods are nanoseconds */
        uint64_t first, last;  /* the times of its first and last samples, before any filter */
        uint64_t date;         /* of `first`, in nanoseconds since 1970; 0 if unknown */
        uint64_t total_period; /* of `samples` */

        struct profile_sample *samples; /* those that pass the filter, in no order */
        size_t n_samples;
        struct profile_thread *threads; /* those that have any */
        size_t n_threads;
        struct profile_source *sources; /* of the processes that pass the filter */
        size_t n_sources;

        /* Read with the functions below. A table may have entries that no sample leads to. */
        struct intern strings, functions, frames, frame_lists, locations, codes, stacks;

        struct sources *owned; /* the histories */
};

void profile_deinit(struct profile *profile);

static inline const char *profile_string(const struct profile *profile, uint32_t string)
{
        return interned_string(&profile->strings, string);
}

static inline const struct profile_function *profile_function(const struct profile *profile,
                                                              uint32_t function)
{
        return (const struct profile_function *)profile->functions.keys.data + function;
}

static inline const struct profile_frame *profile_frame(const struct profile *profile,
                                                        uint32_t frame)
{
        return (const struct profile_frame *)profile->frames.keys.data + frame;
}

static inline const struct profile_location *profile_location(const struct profile *profile,
                                                              uint32_t location)
{
        return (const struct profile_location *)profile->locations.keys.data + location;
}

static inline const struct profile_code *profile_code(const struct profile *profile, uint32_t code)
{
        return (const struct profile_code *)profile->codes.keys.data + code;
}

static inline struct numbers profile_stack(const struct profile *profile, uint32_t stack)
{
        return interned_numbers(&profile->stacks, stack);
}

static inline struct numbers profile_frames_at(const struct profile *profile, uint32_t location)
{
        return interned_numbers(&profile->frame_lists, profile_location(profile, location)->frames);
}

/* The function of a stack's innermost frame. */
static inline uint32_t profile_leaf(const struct profile *profile, uint32_t stack)
{
        uint32_t location = profile_stack(profile, stack).at[0];

        return profile_frame(profile, profile_frames_at(profile, location).at[0])->function;
}

/* The tier of compiled code if it is known, and else the name of the kind. */
const char *profile_tier(const struct profile *profile, uint32_t function);

/* A new array, with the number of samples of each stack. */
uint64_t *profile_count_stacks(const struct profile *profile);

/* Replaces what the buffer held with the stack's functions, from the outermost. */
struct numbers profile_expand(const struct profile *profile, uint32_t stack, struct buffer *buffer);

/* How many of its own samples one of the base's is worth, since they may differ in frequency. */
double profile_scale(const struct profile *profile, const struct profile *base);

/* As they do for an event that is no clock, when perf keeps up a frequency. */
bool profile_has_uneven_periods(const struct profile *profile);

/* Repeats or drops samples so that as many as before each stand for the mean period. */
void profile_even_out(struct profile *profile);
