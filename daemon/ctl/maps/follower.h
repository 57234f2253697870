/* SPDX-License-Identifier: MIT */
/* Reads one process's perf map as it grows, and gives the daemon what that tells. */
#pragma once

#include "base/proc.h"
#include "ctl/maps/ledger.h"
#include "ctl/maps/map-file.h"

struct follower {
        pid_t pid;
        int pidfd, map;
        struct proc_credentials credentials; /* by which the daemon chose the capture's readers */
        struct feed feed;
        struct ledger ledger;

        uint64_t offset;
        struct buffer partial; /* the line that has no end yet */
        bool skips_line;       /* which is another process's or image's */
        struct map_past past;  /* once the image is gone */

        /* CLOCK_MONOTONIC. */
        uint64_t looked; /* when the last look began */
        uint64_t grown;  /* no later than the last write, and so than any line that is to come */
        uint64_t next_comparison;
};

/*
 * Fails with -ENOENT if there is nothing to follow so far, and with -EALREADY if the process has a
 * better source.
 */
int follower_new(pid_t pid, struct map_past past, struct follower **ret_follower,
                 struct error *error);

/* Returns 1 while there may be more. It is 0 once the process, its image or the file is gone, or
 * the process has other credentials. */
int follower_look(struct follower *follower, struct error *error);

/* Sends it all, and frees it. */
int follower_finish(struct follower *follower, struct error *error);
