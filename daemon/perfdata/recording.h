/* SPDX-License-Identifier: MIT */
/*
 * Reads a perf.data file, in file or pipe mode, as often as need be and in constant memory.
 * Compressed records come out unpacked. An error names the offset in the file, and the cause.
 */
#pragma once

#include "base/cleanup.h"
#include "base/rangemap.h"
#include "perfdata/event.h"

struct recording {
        struct input input;
        struct header header;
        struct records records;
        struct buffer scratch;
        struct buffer preamble;
        struct bytes unread_preamble;

        const struct rangemap *only_pids; /* if set, other processes' samples are passed over */

        uint64_t n_read;    /* records, in this pass */
        uint64_t n_learned; /* in the longest pass */

        /* If set, it is told now and then how far `n_passes`, each after a rewind, have got. */
        void (*progress)(double fraction);
        unsigned n_passes, n_rewinds;
};

/* As for input_init(). All later failures go to `error` too. */
int recording_open(const char *path, const char *scratch_dir, struct error *error,
                   struct recording **ret_recording);
void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)

/* Returns 1, or 0 at the end. */
int recording_next(struct recording *recording, struct event *ret_event);
void recording_rewind(struct recording *recording);

/* How far this pass has got, from 0 to 1. */
double recording_progress(const struct recording *recording);
