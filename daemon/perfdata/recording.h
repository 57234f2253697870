/* SPDX-License-Identifier: MIT */
/*
 * Reads a perf.data file, in file or pipe mode, as often as need be and in constant memory.
 * Compressed records come out unpacked. A fault names the offset in the file, and the cause.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "perfdata/fault.h"

#define RECORDING_DEFAULT_CLOCK (-1)

/* How perf turns counter ticks into its default clock: PERF_RECORD_TIME_CONV. */
struct time_conversion {
        uint64_t shift, multiplier, zero;
        uint64_t cycles, mask; /* for a counter of fewer than 64 bits; else the mask is 0 */
};

/* Complete once all records have been read, since some of this comes as records. */
struct recording_facts {
        int clock_id; /* a clockid_t, or RECORDING_DEFAULT_CLOCK */
        bool timed;   /* samples and other records have a time, and a pid */
        bool has_conversion;
        struct time_conversion conversion;
        uint64_t reference_realtime; /* one instant on the wall clock, or 0... */
        uint64_t reference_time;     /* ...and on the recording's */
        uint64_t modified;           /* the file's time, in nanoseconds since 1970 */
        char host[65];               /* "" if unknown */
        bool has_trace;              /* AUXTRACE: the samples do not tell what ran */
};

enum event_kind {
        EVENT_OTHER,
        EVENT_SAMPLE,
        EVENT_MAPPING, /* MMAP or MMAP2 of user memory */
        EVENT_FORK,    /* of a process; not of a thread, nor one that perf made up at its start */
        EVENT_EXEC,
};

/* A record. What it points to lasts until the next is read. Lists are of unaligned 64-bit words. */
struct event {
        enum event_kind kind;
        uint64_t number; /* from 0, and the same in each pass */
        uint64_t time;   /* 0 if it has none */
        uint32_t pid;
        struct bytes raw;

        union {
                struct {
                        uint64_t ip;
                        bool in_user;           /* `ip` is an address of the process */
                        struct bytes chain;     /* with perf's context markers */
                        struct bytes branches;  /* from, to and flags, repeated */
                        struct bytes registers; /* of user mode */
                        struct bytes stack;     /* the part that was filled */
                } sample;
                struct {
                        uint64_t address, size, offset;
                        const char *path;
                        bool executable; /* -d and --call-graph dwarf record the others too */
                } mapping;
                uint32_t parent_pid;
        };
};

struct recording;

/* `path` may be "-" or a pipe, which is then copied to an unnamed file in `scratch_dir`. */
int recording_open(const char *path, const char *scratch_dir, struct fault *fault,
                   struct recording **ret_recording);
void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)

const struct recording_facts *recording_facts(const struct recording *recording);

/* Returns 1, or 0 at the end. `fault` is the one given to recording_open(). */
int recording_next(struct recording *recording, struct event *ret_event);
void recording_rewind(struct recording *recording);

/* How far this pass has got, from 0 to 1. */
double recording_progress(const struct recording *recording);
