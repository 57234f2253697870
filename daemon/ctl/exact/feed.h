/* SPDX-License-Identifier: MIT */
/* An observer's connection to the daemon, over which it adds to another process's capture. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "ctl/exact/compare.h"

/* No runtime has said what this code is, and a guess could be wrong. */
#define FEED_STUB_NAME "[unreported code or stub]"

struct feed {
        int fd;
        char capture[WIRE_CAPTURE_ID_SIZE];
        enum clock_kind clock; /* of the records' times; the caller sets it */
        struct buffer records; /* that have yet to be sent */
        uint64_t sequence;
        const char *proxy_for; /* a runtime's name, which the caller sets to connect as a proxy */
};

#define FEED_INIT ((struct feed){ .fd = -1 })

/* `dump_clock` is for a capture that has no dump yet, and may be none. */
int feed_connect(struct feed *feed, int pidfd, enum clock_kind dump_clock, struct error *error);
void feed_deinit(struct feed *feed);

/* These two do not wait. The first is a round's handler, for a feed. */
void feed_add(void *userdata, const struct difference *difference);
void feed_add_watched(struct feed *feed, uint64_t since, uint64_t until);

/* Nor do these, which are a proxy's. */
void feed_add_function(struct feed *feed, uint64_t time, uint64_t address, struct bytes name,
                       struct bytes code);
void feed_add_gap(struct feed *feed, uint64_t time, uint64_t address, uint64_t size);

int feed_send(struct feed *feed, struct error *error);

/* Returns once the daemon has stored all that was added. */
int feed_flush(struct feed *feed, struct error *error);
