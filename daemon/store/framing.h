/* SPDX-License-Identifier: MIT */
/* Where the records of someone else's jitdump begin and end, even amid damage. */
#pragma once

#include "base/macro.h"
#include "store/dumpfile.h"

/* The largest function and name that a capture takes, and room for headers. */
#define FOREIGN_RECORD_MAX (64 * MIB + 128 * KIB)

/* A higher type is taken for garbage, not for a record that is yet to be specified. */
#define FOREIGN_UNKNOWN_TYPE_MAX 255

enum verdict {
        IMPOSSIBLE,
        TOO_SHORT, /* to tell */
        BELIEVABLE,
};

/* `seeking`: trust only what has enough in it to tell it from chance. */
enum verdict framing_judge(struct bytes front, bool seeking, struct dump_record *ret_record);

/* The first offset below `limit` at which a record is at least as likely as `least`, or `limit`. */
size_t framing_seek(struct bytes bytes, size_t from, size_t limit, enum verdict least);

/*
 * V8 14.6 sizes a line table by the right file names, and then writes others. The entries show
 * where it ends, but for its padding.
 */
enum verdict framing_measure_v8_lines(struct bytes bytes, bool final, struct dump_record *record);

/* How far into `bytes` the first believable record begins; their size if none can. */
size_t framing_find_record(struct bytes bytes);

/*
 * `bytes` begin with a record of `size` bytes. If that broke off, returns where another began in
 * it; otherwise `size`.
 */
size_t framing_find_tear(struct bytes bytes, size_t size, bool final);
