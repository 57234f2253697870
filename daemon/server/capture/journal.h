/* SPDX-License-Identifier: MIT */
/*
 * A capture's files as they are written: what is admitted, what is lost, and the commit. All
 * journals share one batch, so whatever is added to one must be committed before another is used.
 *
 * A gap has to reach readers just when nothing more can be written. So the sidecar has a table that
 * is written over in place, for the gaps that find no room at its end.
 */
#pragma once

#include "server/clock/timekeeper.h"
#include "server/space/quota.h"

/* What all journals share. */
struct journals {
        struct disk *disk;
        struct timekeeper *timekeeper;
        struct batch batch;
        uint64_t records_stored;
        struct losses losses;
};

struct gap_table {
        struct sidecar_gap *gaps; /* by address */
        size_t n_gaps;
        uint64_t offset; /* in the sidecar; 0 until that has one */
        bool changed;
        bool outdated; /* the next commit makes a new one */
};

struct journal {
        struct journals *shared;
        char *path;
        struct writer writer;
        struct quota quota;
        enum clock_kind dump_clock; /* none until the first client */
        int error;                  /* of the latest commit */
        uint64_t latest;            /* no fact but a gap is later */
        uint64_t committed;         /* CLOCK_MONOTONIC_COARSE, of the latest attempt */
        uint64_t next_perf_anchor;
        struct losses unwritten;
        struct gap_table table;
};

#define JOURNAL_INIT(journals)                                                                     \
        ((struct journal){ .shared = (journals), .writer = WRITER_INIT(&(journals)->batch) })

/* Fills in the identity's id. The capture is readable after the first commit. */
int journal_create(struct journal *journal, struct identity *identity);
int journal_resume(struct journal *journal, const struct history *history);
int journal_create_dump(struct journal *journal, const struct identity *identity,
                        enum clock_kind clock);
void journal_deinit(struct journal *journal);

/* A gap cannot be refused, though it may be merged with others. */
void journal_add_gap(struct journal *journal, const struct fact *gap);

/* The same without the batch, for use between commits. */
void journal_keep_gap(struct journal *journal, const struct fact *gap);

/* For the first commit that succeeds. */
void journal_note_text(struct journal *journal, enum sidecar_text key, const char *text);
void journal_note_region(struct journal *journal, const struct fact *region);

void journal_count_loss(struct journal *journal, enum loss_reason reason, uint64_t count);
void journal_suspect_loss(struct journal *journal);

bool journal_is_dirty(const struct journal *journal);

/* `last`: it has the capture's end. On failure the batch's `failed` has what was lost. */
int journal_commit(struct journal *journal, bool last);

/* Call it after each commit, or in place of one that has to wait. */
void journal_save_gaps(struct journal *journal);

/* Writes the table, if it has any gaps, into a copy of the sidecar. */
int journal_write_gaps(const struct journal *journal, int fd, uint64_t offset);

bool journal_was_deleted(const struct journal *journal);
