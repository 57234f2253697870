/* SPDX-License-Identifier: MIT */
/* One capture's share of the disk. It says yes or no to what a writer is about to add. */
#pragma once

#include "server/space/disk.h"
#include "store/writer.h"

/* A zeroed one is not in the ledger. */
struct quota {
        struct disk *disk;
        struct writer *writer;
        struct item *item;

        /* What a roll would free does not count against a record, as one is then due. */
        uint64_t past; /* the bytes that are no live code */
        bool can_roll;
        uint64_t copy;       /* what a roll takes meanwhile */
        uint64_t turn_bytes; /* after which a turn is over; see capture/upkeep.h */

        uint64_t wanted;    /* if nonzero, the capture is stopped until this much fits */
        uint64_t assured;   /* until the commit, anything less than this may be pending */
        uint64_t overdraft; /* what it has grown by since anything was admitted */
        uint64_t sidecar_size;
        bool warned;
};

int quota_init(struct quota *quota, struct disk *disk, struct writer *writer,
               const struct identity *identity, const char *path);

/* Unless it is `finished`, the capture leaves the ledger. Only the first call counts. */
void quota_deinit(struct quota *quota, bool finished);

/* How large the two files may be, by the tightest limit. */
uint64_t quota_limit(const struct quota *quota);

/* A roll copies all that is live, which a smaller gain than this is not worth. */
uint64_t quota_least_gain(const struct quota *quota);

/* Call it after setting `past` and `can_roll`, of which it tells the ledger too. */
void quota_set_copy(struct quota *quota, uint64_t copy);

/* Whether `more` bytes fit on top of what is pending. Fails as disk_make_room() does. */
int quota_check(struct quota *quota, uint64_t more);

/* The same for a record. A refusal is logged, and may stop the capture. */
int quota_admit(struct quota *quota, uint64_t more);

/* The same for all that was added to the batch since `mark`, which is taken back if refused. */
int quota_admit_since(struct quota *quota, struct writer_mark mark);

/* For what corrects the dump, which may pass a cap by a little. */
bool quota_overdraw(struct quota *quota, uint64_t more);

/* Whether a commit may be written. One with nothing but accounts may have to wait. */
bool quota_allows_commit(struct quota *quota);

/* Call it whenever the files have grown. */
void quota_update(struct quota *quota);

/* Lets a stopped capture go on if there is room again. */
void quota_review(struct quota *quota);

static inline bool quota_is_stopped(const struct quota *quota)
{
        return quota->wanted > 0;
}

/* `parent` is NULL once the capture needs it no more. */
void quota_keep_parent(struct quota *quota, const struct sidecar_parent *parent);
