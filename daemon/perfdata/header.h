/* SPDX-License-Identifier: MIT */
/* What describes a recording: sections in file mode, records in pipe mode. */
#pragma once

#include "perfdata/kernelmap.h"

#define RECORDING_DEFAULT_CLOCK (-1)

/* How perf turns counter ticks into its default clock: PERF_RECORD_TIME_CONV. */
struct time_conversion {
        uint64_t shift, multiplier, zero;
        uint64_t cycles, mask; /* for a counter of fewer than 64 bits; else the mask is 0 */
};

/* Complete once all records have been read, since some of this comes as records. */
struct recording_info {
        int clock_id; /* a clockid_t, or RECORDING_DEFAULT_CLOCK */
        bool timed;   /* samples and other records have a time, and a pid */
        bool has_conversion;
        struct time_conversion conversion;
        uint64_t reference_realtime;    /* one instant on the wall clock, or 0... */
        uint64_t reference_time;        /* ...and on the recording's */
        uint64_t first_time, last_time; /* of its records, or 0 */
        uint64_t modified;              /* as in struct input */
        char host[65];                  /* "" if unknown */
        char release[65];               /* the kernel's; likewise */
        char architecture[65];          /* likewise */
        bool has_trace;                 /* of hardware: the samples do not tell what ran */
        uint64_t trace_size;            /* in AUXTRACE records and in samples */
        uint64_t n_trace_losses;        /* how often its buffer was full */
        bool unfinished;                /* perf was killed, or still runs: there are no features */
};

struct attribute {
        struct perf_event_attr attr;
        bool has_branch_counters; /* it does if any event of its group asked for them */
        char name[128];           /* "" if the recording does not tell */

        /* Once all records have been read. */
        uint64_t n_samples;
        uint64_t first, last; /* their times */
};

/* For the `attr` of an event. */
static inline const struct attribute *attribute_of(const struct perf_event_attr *attr)
{
        return (const struct attribute *)attr;
}

struct header {
        const struct input *input;
        struct recording_info info;

        bool is_pipe;
        struct file_header file; /* in pipe mode, `data` is the rest of the file */
        struct file_section features[FEATURE_COUNT];
        struct buffer build_ids;        /* the content of that feature */
        struct buffer trace_index;      /* likewise: a struct trace_index, or nothing */
        struct buffer build_id_records; /* like that table: what pipe mode has instead */
        struct kernel_map kernel;

        struct attribute *attributes;
        size_t n_attributes;
        struct event_id *ids;
        size_t n_ids;
        bool ids_sorted;

        struct record_trace_info trace_info;
        uint64_t *traces; /* the offsets of the AUXTRACE records, ascending */
        size_t n_traces;
};

void header_deinit(struct header *header);

/* For these two, `offset` is where in the file a damaged one is said to be. */
int header_add_attribute(struct header *header, uint64_t offset, struct bytes description,
                         struct bytes ids);
int header_learn_feature(struct header *header, uint64_t feature, uint64_t offset,
                         struct bytes content);

/* For a message. NULL if there is nothing to learn from it. */
const char *header_describe_feature(uint64_t feature);

/* Takes in what a record says about the recording. */
int header_learn(struct header *header, const struct record *record);

/* For when all records have been read. */
int header_check(const struct header *header);

/* Returns NULL if no event has this id. */
const struct attribute *header_find_attribute(struct header *header, uint64_t id);

/* Returns an element of `traces`, or NULL. */
const uint64_t *header_find_trace(const struct header *header, uint64_t offset);
