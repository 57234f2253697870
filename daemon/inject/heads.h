/* SPDX-License-Identifier: MIT */
/*
 * The heads of our files, which are mapped beside the functions. perf's unwinders read the tables
 * from them, and Hotspot cannot tell functions apart without them.
 *
 * Hotspot's parser takes no account of a mapping's offset. It counts from the file's base, which is
 * where the file was mapped from offset 0, and only if no other file was mapped since. It merges
 * mappings that continue each other, and what is left of one that was cut has no base. Without a
 * base it counts from the mapping's start, and so takes every function for the first that it saw.
 */
#pragma once

#include "elf/objects.h"

/* To the mappings of a process. */
struct change {
        uint64_t time;
        uint32_t order; /* at one time */
        uint32_t pid;
        enum change_kind {
                CHANGE_OBJECT,
                CHANGE_ANONYMOUS, /* which perf looks up in the process's perf map */
                CHANGE_UNKNOWN,   /* which it looks up nowhere */

                /* These are in the recording already. */
                CHANGE_FORK,
                CHANGE_EXEC,
                CHANGE_RECORDED_FILE,
                CHANGE_RECORDED_MEMORY,
        } kind;
        bool hidden;        /* from Hotspot, for which it then changes nothing */
        uint32_t head_size; /* of a function's head, or 0 */
        const struct object *object;
        struct object_mapping mapping;
};

/* A zeroed list is empty. */
struct changes {
        struct change *all;
        size_t count;
};

/* By time. Ours are written before a record of the same time. */
void changes_sort(struct changes *changes);

/* Takes the sorted changes of one process, and appends the mappings that are to be written. */
void heads_add(const struct changes *changes, struct changes *additions);
