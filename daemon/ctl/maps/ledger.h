/* SPDX-License-Identifier: MIT */
/*
 * The functions of a perf map, each with the time for which it is sure to have been there. A later
 * line can shorten that time, so nothing is sent before the end. Times are of CLOCK_MONOTONIC.
 */
#pragma once

#include <stdio.h>

#include "base/rangemap.h"
#include "ctl/exact/feed.h"
#include "store/perfmap.h"

struct ledger {
        int memory;                 /* /proc/PID/mem, or -1 without the right to read it */
        FILE *mappings;             /* /proc/PID/maps, or NULL */
        struct rangemap executable; /* as that showed it lately */

        struct ledger_entry *entries;
        size_t n_entries, n_settled;
        struct rangemap live; /* with indexes as values */
        uint64_t compared;    /* when all that is live last had its bytes */
        uint64_t bytes;       /* that it holds */
        bool reuses;          /* a line has overlapped another */
};

/* The most that it holds. Past this, the next two fail with -E2BIG. */
#define LEDGER_BYTES_MAX (512 * MIB)

void ledger_deinit(struct ledger *ledger);

/* The line was made at some time after `since`. */
int ledger_add(struct ledger *ledger, const struct perf_map_entry *line, uint64_t since);

/* Copies the code of the lines that were added, which were in the file by `now`. */
int ledger_settle(struct ledger *ledger, uint64_t now);

/* Ends the functions whose code has been replaced with no line to say so. */
void ledger_compare(struct ledger *ledger, uint64_t now);

/* Whether the memory is gone, by an exit or an exec. */
bool ledger_is_orphaned(const struct ledger *ledger);

/* All is unknown from `end` on. */
int ledger_send(const struct ledger *ledger, uint64_t end, struct feed *feed, struct error *error);
