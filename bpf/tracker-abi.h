/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the BPF program and its loader share. They are built together, so this may change freely. */
#pragma once

#include <linux/types.h>

#define TRACKER_RING_SIZE (1UL << 20)
#define TRACKER_MAX_PROCESSES 65536

/* Tells apart the images that have had one pid. A later one compares greater, field by field. */
struct tracker_image {
        __u64 start_time;
        __u64 exec_id;
};

enum tracker_event_type {
        TRACKER_HELD,           /* at the daemon's request */
        TRACKER_CHANGED,        /* JIT memory may have come or gone, but nothing was unmapped */
        TRACKER_ALTERED,        /* the same, if the range is JIT memory */
        TRACKER_UNMAPPED,       /* the range's memory is gone, or replaced */
        TRACKER_MAYBE_UNMAPPED, /* it may have been, at some time from `since` on */
        TRACKER_FORKED,         /* about the child */
        TRACKER_EXECUTED,       /* about the image that ended */
        TRACKER_EXITED,
};

struct tracker_event {
        __u64 time;
        struct tracker_image image;
        __u32 pid;
        __u32 type;
        union {
                struct {
                        __u64 start;
                        __u64 end;
                        __u64 since;
                        __u64 backing; /* of the shared file that replaced it, or 0 */
                };
                __u32 parent;
        };
};

enum tracker_interest {
        TRACKER_FOLLOW,   /* only calls that may make JIT memory are reported */
        TRACKER_HOLD,     /* so are unmaps, forks and the image's end */
        TRACKER_BORROWER, /* runs in its parent's memory, as after vfork: nothing is, until exec */
};

#define TRACKER_LOSSES_MAX 6

/* Covers unmaps for which the ring had no room. It is unused while `last` is 0. */
struct tracker_loss {
        __u64 start;
        __u64 end;
        __u64 first;
        __u64 last;
};

/* The value for a pid in the map of watched processes. Only the BPF program writes it. */
struct tracker_watch {
        struct tracker_image image;
        __u32 interest;
        __u32 n_dropped;
        __u64 n_changes; /* how often this image may have got JIT memory */
        __u64 total_vm;  /* after its previous call */
        struct tracker_loss losses[TRACKER_LOSSES_MAX];
};

/* The task iterators' record, of a thread that has memory. */
struct tracker_thread {
        struct tracker_image image;
        __u32 pid;
        __u32 tid;
        __u32 in_exec;
        __u32 in_vfork;
};

enum tracker_memory {
        TRACKER_MEMORY_OTHER,
        TRACKER_MEMORY_ANONYMOUS,
        TRACKER_MEMORY_SHARED,
        TRACKER_MEMORY_MEMFD,
};

/* The mapping iterator's record. */
struct tracker_mapping {
        __u64 start;
        __u64 end;
        __u64 backing;
        __u64 object; /* the shared memory that it shows, or 0 */
        __u64 offset;
        __u32 jit_memory;
        __u32 after_skip; /* the iterator may have missed a mapping before this one */
};
