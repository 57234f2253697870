/* SPDX-License-Identifier: MIT */
/*
 * The limits on disk use, as docs/limits.md states them. Each decision is made at once, from the
 * ledger; the captures that give way are removed a moment later.
 */
#pragma once

#include "server/vacuum.h"
#include "store/writer.h"

#define DISK_LOW_FORMAT                                                                            \
        "too little is free in %s (see --keep-free); make room there; until then, code is "        \
        "counted as lost"

struct capture;

struct disk {
        struct ledger ledger;
        struct vacuum vacuum;

        uint64_t size;      /* of the file system */
        uint64_t available; /* as measured, less what we have written since */
        uint64_t measured;  /* CLOCK_MONOTONIC_COARSE */
        bool out_of_inodes;
        bool low; /* something was refused to keep space free, and there is no more yet */
};

/* A capture's part. A zeroed one is not in the ledger. */
struct allowance {
        struct item *item;
        uint64_t wanted;    /* if nonzero, its clients drop records until this much fits */
        uint64_t assured;   /* until the commit, anything less than this may be pending */
        uint64_t overdraft; /* what its sidecar has grown by since anything was admitted */
        uint64_t sidecar_size;
        bool warned;
};

/* In bytes, as they apply now. */
struct disk_limits {
        uint64_t use;
        uint64_t user_use;
        uint64_t capture_size;
        uint64_t keep_free;
};

/* Logs. */
int disk_init(struct server *server);
void disk_deinit(struct server *server);

struct disk_limits disk_limits(const struct server *server);
void disk_measure(struct server *server);

/* Both remove what is too old or too much. Only the second looks at every user's share. */
void disk_tick(struct server *server);
void disk_enforce_all(struct server *server);

/*
 * These make room or fail: with -EDQUOT at a cap, and with -ENOSPC to keep space free. The first is
 * for a new capture, and the second for `more` bytes on top of what a capture has pending.
 */
int disk_admit_capture(struct server *server, uid_t uid);
int disk_admit(struct capture *capture, uint64_t more);

/* The same for the function that was added to the batch since `mark`, which goes if refused. */
int disk_admit_function(struct capture *capture, struct writer_mark mark);

/* Whether a commit may be written. One with nothing but accounts may have to wait. */
bool disk_allows_commit(struct capture *capture);

/* After a write of `size` bytes has failed, removes captures if that can help. */
void disk_note_failure(struct server *server, int error, uint64_t size);

/* A capture is entered once it has a path, and updated whenever its files have grown. */
int disk_enter(struct capture *capture);
void disk_update(struct capture *capture);

/* `parent_id` is "" once the capture needs its parent no more. */
void disk_keep_parent(struct capture *capture, const char *parent_id);

/* Unless it is `finished`, the capture leaves the ledger. Only the first call counts. */
void disk_leave(struct capture *capture, bool finished);

/* Lets the capture's clients go on if there is room again. */
void disk_review(struct capture *capture);
