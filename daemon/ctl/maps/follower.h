/* SPDX-License-Identifier: MIT */
/* Reads one process's perf map as it grows, and gives the daemon what that tells. */
#pragma once

#include "base/cleanup.h"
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

/* These three can be held up by the process. */

/*
 * Fails with -ENOENT if there is nothing to follow so far, and with -EALREADY if the process has a
 * better source.
 */
int follower_new(pid_t pid, struct map_past past, struct follower **ret_follower,
                 struct error *error);

/*
 * Returns 1 while there may be more. It is 0 once the process, its image or the file is gone, or
 * the process has other credentials.
 */
int follower_look(struct follower *follower, struct error *error);

/* After the last look. */
void follower_let_go(struct follower *follower);

/* These two wait only for the daemon: before the first look, and after letting go. */
int follower_connect(struct follower *follower, struct error *error);
int follower_send(struct follower *follower, struct error *error);

void follower_free(struct follower *follower);
DEFINE_CLEANUP(struct follower *, follower_free)
