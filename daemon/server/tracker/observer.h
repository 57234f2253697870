/* SPDX-License-Identifier: MIT */
/*
 * What the tracker tells of processes. Pids are those of the daemon's namespace. Times are
 * CLOCK_MONOTONIC in the initial time namespace.
 */
#pragma once

#include <sys/types.h>

#include "model/fact.h"

struct mapping {
        uint64_t start;
        uint64_t end;
        uint64_t backing;      /* the same while these addresses map the same object; 0: no file */
        uint64_t object;       /* the same in all processes that share this memory; else 0 */
        uint64_t offset;       /* of `start` in that */
        enum region_kind kind; /* REGION_NONE unless it is executable JIT memory now */
};

static inline bool mappings_have_jit_memory(const struct mapping *mappings, size_t count)
{
        for (size_t i = 0; i < count; i++)
                if (mappings[i].kind != REGION_NONE)
                        return true;
        return false;
}

/* Memory that went, or was replaced. */
struct unmap {
        struct fact fact; /* an unmap; or a gap, if that or its time is not known */
        uint64_t backing; /* of the shared file that is there now, or 0 */
        bool unlisted;    /* there may be JIT memory that no snapshot has shown yet */
};

struct snapshot {
        uint64_t began;
        uint64_t changed;               /* of the first hint that it answers, else `began` */
        const struct mapping *mappings; /* all of them, in order and without overlaps */
        size_t n_mappings;
};

/* Called on the loop's thread, for each process in the order in which things happened. */
struct tracker_observer {
        /* Only for a parent that holds JIT memory or was named to tracker_hold(); never vfork. */
        void (*forked)(void *userdata, pid_t parent, pid_t child, uint64_t time);
        void (*ended)(void *userdata, pid_t pid, bool by_exec, uint64_t time);
        void (*unmapped)(void *userdata, pid_t pid, const struct unmap *unmap);
        /* By the snapshots so far. Calls that can only end JIT memory need none elsewhere. */
        bool (*may_be_jit_memory)(void *userdata, pid_t pid, uint64_t start, uint64_t end);
        /* Always of the image that the events so far imply. It may show no JIT memory. */
        void (*mapped)(void *userdata, pid_t pid, const struct snapshot *snapshot);
        void *userdata;
};
