/* SPDX-License-Identifier: MIT */
/*
 * Keeps the ledger and the state directory alike: it removes what was evicted, and scans for what
 * others have changed. One job does either, so a scan never meets a removal.
 */
#pragma once

#include "server/loop/loop.h"
#include "server/space/scan.h"

struct removals {
        uint64_t captures;
        uint64_t bytes;
};

/* A zeroed one is not waiting. */
struct vacuum_request {
        void (*done)(void *userdata, struct removals removed);
        void *userdata;
        uint64_t scan; /* the one that it waits for */
        struct removals before;
        LIST_ENTRY(vacuum_request) link;
};

struct vacuum {
        struct job job;
        struct loop *loop;
        struct ledger *ledger;
        const char *path;
        /* After each job, with the bytes that it has freed. */
        void (*done)(struct vacuum *vacuum, uint64_t freed, bool scanned);
        sd_event_source *timer;
        struct log_limit log_limit;
        bool busy;

        struct item_list evicted; /* by their total_link */
        struct item_list removing;
        uint64_t bytes_due;      /* of both */
        struct removals removed; /* to hold the limits */

        uint64_t scans_begun;
        bool scanning;
        uint64_t scan_began, scan_ended; /* CLOCK_MONOTONIC */
        struct scan scan;
        int error; /* of the job */

        LIST_HEAD(, vacuum_request) requests;
};

/* Set `loop`, `ledger`, `path` and `done` first. The first scan begins once the loop runs. */
int vacuum_start(struct vacuum *vacuum);
void vacuum_deinit(struct vacuum *vacuum);

/* From now on the item does not count, and its parent is free to go. */
void vacuum_evict(struct vacuum *vacuum, struct item *item);

/* For a finished item, between scans. It is evicted by the first tick at which no child needs it.
 */
int vacuum_mark_removed(struct vacuum *vacuum, struct item *item);

/* For an item whose files are no longer ours to count. */
void vacuum_forget(struct vacuum *vacuum, struct item *item);

/* Calls `done` once all that is evicted is removed; with `scan`, only after a new scan. */
void vacuum_request(struct vacuum *vacuum, struct vacuum_request *request, bool scan,
                    void (*done)(void *userdata, struct removals removed), void *userdata);
void vacuum_cancel(struct vacuum_request *request);
