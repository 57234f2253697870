/* SPDX-License-Identifier: MIT */
/*
 * What BPF knows and clients cannot tell: the JIT memory of processes, and when they fork, exec and
 * exit. Tracepoints give timed hints; a snapshot of the address space then establishes the facts.
 *
 * Pids are those of the daemon's namespace. Times are CLOCK_MONOTONIC in the initial time
 * namespace.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "server/job.h"
#include "store/capture-types.h"

enum track_mode {
        TRACK_OFF,
        TRACK_CLIENTS,
        TRACK_HOST,
};

struct mapping {
        uint64_t start;
        uint64_t end;
        uint64_t backing;      /* the same while these addresses map the same object; 0: no file */
        enum region_kind kind; /* REGION_NONE unless it is executable JIT memory now */
};

static inline bool mappings_have_jit_memory(const struct mapping *mappings, size_t count)
{
        for (size_t i = 0; i < count; i++)
                if (mappings[i].kind != REGION_NONE)
                        return true;
        return false;
}

/* A call that may have unmapped or replaced a range. */
struct unmap_hint {
        uint64_t time;
        uint64_t start;
        uint64_t end;
        uint64_t source; /* of what mremap would move here, or 0 */
};

struct snapshot {
        uint64_t began;
        uint64_t ended;
        uint64_t changed;               /* of the first hint that it answers, else `began` */
        const struct mapping *mappings; /* all of them, in order and without overlaps */
        size_t n_mappings;
        const struct unmap_hint *doubtful; /* calls of unknown outcome since the last snapshot */
        size_t n_doubtful;
};

/* Called on the loop's thread, for each process in the order in which things happened. */
struct tracker_handlers {
        /* Only for a parent that holds JIT memory or was named to tracker_hold(); never vfork. */
        void (*forked)(void *userdata, pid_t parent, pid_t child, uint64_t time);
        void (*executed)(void *userdata, pid_t pid, uint64_t time);
        void (*exited)(void *userdata, pid_t pid, uint64_t time);
        /* The call is known to have succeeded. */
        void (*unmapped)(void *userdata, pid_t pid, const struct unmap_hint *hint);
        /* By the snapshots so far. Calls that can only end JIT memory need none elsewhere. */
        bool (*may_be_jit_memory)(void *userdata, pid_t pid, uint64_t start, uint64_t end);
        /* Always of the image that the events so far imply. It may show no JIT memory. */
        void (*mapped)(void *userdata, pid_t pid, const struct snapshot *snapshot);
        /* All that happened before the tracker_sync() with this ticket has been handed over. */
        void (*synced)(void *userdata, uint64_t ticket);
};

struct tracker;

/* Not for TRACK_OFF. Does not log. On failure `reason` tells the user the cause and the remedy. */
int tracker_new(enum track_mode mode, sd_event *event, struct jobs *jobs,
                const struct tracker_handlers *handlers, void *userdata, char *reason,
                size_t reason_size, struct tracker **ret_tracker);

/* Call jobs_free() first. */
void tracker_free(struct tracker *tracker);

/* Watches a process and its future descendants. This and the next may be called from a handler. */
int tracker_follow(struct tracker *tracker, pid_t pid);

/* The same, for an image with a capture: its forks and unmaps matter, and a snapshot is taken. */
int tracker_hold(struct tracker *tracker, pid_t pid);

/* Hands over the events that the kernel has queued. Not to be called from a handler. */
void tracker_drain(struct tracker *tracker);

/* Hurries pending snapshots. Returns a growing ticket for `synced`, which comes from the loop. */
uint64_t tracker_sync(struct tracker *tracker);

/* Events that did not fit the kernel's buffer, and were made up for by snapshots. */
uint64_t tracker_events_dropped(const struct tracker *tracker);
