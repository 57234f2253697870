/* SPDX-License-Identifier: MIT */
/*
 * Patches that the dump has yet to get. It needs a whole function for each, so one that was patched
 * a moment ago gathers further patches here, and they are restated together.
 */
#pragma once

#include "base/buffer.h"
#include "base/rangemap.h"

struct burst {
        uint64_t records; /* what it applies to. If the function has others by now, it is void */
        uint64_t time;    /* of its latest patch */
        struct buffer patches;
};

/* A zeroed set is empty. */
struct bursts {
        struct rangemap functions; /* with their bursts as values */
        uint64_t deadline;         /* CLOCK_MONOTONIC, for all of them */
        uint64_t bytes;            /* gathered since the last */
        uint64_t next;             /* the address up to which those that are due are restated */
};

void bursts_deinit(struct bursts *bursts);

/* These take a range of the model. The first returns NULL if it has none. */
struct burst *bursts_find(const struct bursts *bursts, const struct range *function);

/* Gives it an empty one. NULL without memory. */
struct burst *bursts_open(struct bursts *bursts, const struct range *function);

/* Ends any at these addresses. */
void bursts_close(struct bursts *bursts, uint64_t start, uint64_t end);

/* Sets the next deadline, once all are restated. */
void bursts_renew(struct bursts *bursts);

void bursts_gather(struct bursts *bursts, struct burst *burst, uint64_t time, uint64_t offset,
                   struct bytes patch);

/* `code` is where the function's bytes begin in the buffer. */
void burst_apply(const struct burst *burst, struct buffer *storage, size_t code);
