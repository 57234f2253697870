/* SPDX-License-Identifier: MIT */
/*
 * Drops a capture's history from before a checkpoint. Profilers know the dump by its inode, so a
 * roll has two halves, each of which leaves a whole capture at every instant:
 *
 * 1. What stays is copied to a new sidecar and a temporary dump. Renaming the sidecar makes those
 *    two the capture.
 * 2. The temporary dump is copied back over the old one, and then removed.
 *
 * A half copies in steps, each up to the sizes that it is given, while the capture goes on growing.
 * The steps touch only the roll, so any thread may take them. Nothing here logs.
 */
#pragma once

#include "store/writer.h"

struct roll {
        int dir_fd;
        int from_sidecar, from_dump; /* copies of the writer's */
        int sidecar_fd, dump_fd;
        uint64_t sidecar_done, dump_done; /* how far the writer's files are copied */
        bool durable;                     /* the first step waits for the disk */

        /* Of the first half alone. */
        struct checkpoint checkpoint;
        struct sidecar_header header;
        struct extents extents;
        struct relocation {
                uint64_t end;              /* of the checkpoint, in the old sidecar */
                uint64_t shift;            /* by how much what follows it moves down */
                struct rangemap functions; /* that it has, with their new locators as values */
                struct rangemap names;     /* covers all functions in the new dump */
        } relocation;
};

#define ROLL_INIT                                                                                  \
        ((struct roll){ .dir_fd = -1,                                                              \
                        .from_sidecar = -1,                                                        \
                        .from_dump = -1,                                                           \
                        .sidecar_fd = -1,                                                          \
                        .dump_fd = -1 })

/* Begins the first half, or the second without a checkpoint. */
int roll_begin(struct roll *roll, const char *path, const struct writer *writer,
               const struct checkpoint *checkpoint);

int roll_copy(struct roll *roll, uint64_t sidecar_size, uint64_t dump_size);

/* Once all is copied, makes the new files the capture's and the writer's. */
int roll_switch(struct roll *roll, struct writer *writer);

/* Removes the files of a first half that never switched. Freeing a large file takes a while. */
void roll_deinit(struct roll *roll);

/* Takes the whole of the second half at once, if that is due. */
int roll_settle(const char *path, struct writer *writer);
