/* SPDX-License-Identifier: MIT */
/*
 * The limits on the disk use of all captures and of each user's, as docs/reference/limits.md states
 * them. Each decision is made at once, from the ledger; the captures that give way are removed a
 * moment later.
 */
#pragma once

#include "server/space/directory.h"
#include "server/space/vacuum.h"

#define DISK_LOW_FORMAT                                                                            \
        "too little is free in %s (see --keep-free); make room there; until then, code is "        \
        "counted as lost"

/* A larger record that does not fit says nothing about the next. */
#define DISK_SMALL_RECORD (64 * KIB)

struct disk {
        struct vacuum vacuum; /* first, for its callback */
        struct loop *loop;
        struct directory directory;
        struct ledger ledger;

        uint64_t size;      /* of the file system */
        uint64_t available; /* as measured, less what we have written since */
        uint64_t measured;  /* CLOCK_MONOTONIC_COARSE */
        bool out_of_inodes;
        bool low;        /* something was refused to keep space free, and there is no more yet */
        int write_error; /* of the latest write or creation */
};

/* In bytes, as they apply now. */
struct disk_limits {
        uint64_t use;
        uint64_t user_use;
        uint64_t capture_size;
        uint64_t keep_free;
};

/* Logs. */
int disk_init(struct disk *disk, struct loop *loop, const char *path);
void disk_deinit(struct disk *disk);

struct disk_limits disk_limits(const struct disk *disk);
void disk_measure(struct disk *disk);

/* Both remove what is too old or too much. Only the second looks at every user's share. */
void disk_tick(struct disk *disk);
void disk_enforce_all(struct disk *disk);

/* How much more the user may store, if finished captures give way. */
uint64_t disk_room(const struct disk *disk, const struct account *user);

/* Without removing anything. */
bool disk_has_room(const struct disk *disk, const struct account *user, uint64_t more);

/*
 * Removes nothing unless that is enough. Fails with -EDQUOT at a cap, and with -ENOSPC to keep
 * space free, and then names the setting that is in the way.
 */
int disk_make_room(struct disk *disk, uid_t uid, uint64_t more, const char **ret_limit);

/* The same for a new capture. Logs. */
int disk_admit_capture(struct disk *disk, uid_t uid);

/* For a record that was refused with -ENOSPC. Logs. */
void disk_note_low(struct disk *disk);

/* After a write of `size` bytes has failed, removes captures if that can help. */
void disk_note_failure(struct disk *disk, int error, uint64_t size);

/* Logs when storing begins to fail, and when it works again. */
void disk_note_outcome(struct disk *disk, int error);
