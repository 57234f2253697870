/* SPDX-License-Identifier: MIT */
/* All that is whole in a bare jitdump, of any writer. A locator is an offset in the file. */
#pragma once

#include "base/buffer.h"
#include "model/timeline.h"
#include "store/capture-types.h"
#include "store/foreign.h"

/* A stretch of a bare dump that is of no use. */
struct omission {
        uint64_t offset;
        uint64_t size;
        const char *reason; /* static */
};

struct dump_scan {
        struct dump_header header;
        uint64_t begin;      /* the time of its earliest function */
        uint64_t whole_size; /* up to the end of its last whole record */
        uint64_t loads;
        struct losses losses;
        struct omission *omissions; /* by offset */
        size_t n_omissions;
        struct rangemap batched_lines; /* by locator, with sizes as times and offsets as values */
};

/* It needs this even after a failure. */
void dump_scan_deinit(struct dump_scan *scan);

/* Fills in `result`, which starts zeroed, and settles `timeline`. Fails with -EBADMSG or -ENOMEM.
 */
int dump_scan(struct bytes file, struct timeline *timeline, struct dump_scan *result);

/*
 * The function at the address of its LOAD, and with its raw unwind table. Lines that need mending
 * go to `line_storage`, or stay spoiled if that is NULL.
 */
int dump_scan_read(const struct dump_scan *scan, struct bytes file, uint64_t locator,
                   struct buffer *line_storage, struct foreign_item *ret_item);
