/* SPDX-License-Identifier: MIT */
/* A capture that no daemon writes. It appears finished, or not at all. Nothing here logs. */
#pragma once

#include "store/writer.h"

struct import_capture {
        struct identity identity;
        struct batch batch;
        struct writer writer;
        char *path;
        char *staging; /* where it is until it is whole */
        int staging_fd;
};

#define IMPORT_CAPTURE_INIT                                                                        \
        ((struct import_capture){ .writer = WRITER_INIT(NULL), .staging_fd = -1 })

/* Of `identity` it takes the pid, the timeline and the beginning. `source` is the file's path. */
int import_capture_begin(struct import_capture *capture, const char *state_dir,
                         const struct identity *identity, enum import_kind kind,
                         const char *source);

/* Discards what was not finished. */
void import_capture_deinit(struct import_capture *capture);

/* Call it after each function, so that little is ever held in memory. */
int import_capture_drain(struct import_capture *capture);

int import_capture_finish(struct import_capture *capture, const struct losses *losses);
