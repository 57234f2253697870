/* SPDX-License-Identifier: MIT */
/*
 * A stream is one client's sequence of records. It outlives connections and daemons: its cursor is
 * committed together with its records, so each is stored exactly once. They come from its source: a
 * ring, a dump to follow, or the connection itself.
 */
#pragma once

#include <sys/queue.h>

#include "server/loop/user.h"
#include "store/sidecar.h"

struct stream;

/* From `peek`: the next record is being written, and is worth waiting for. */
#define SOURCE_BLOCKED (TIME_NEVER - 1)

/* How a turn has ended. */
enum progress {
        PROGRESS_PARTIAL,
        PROGRESS_ROUND, /* the round is over */
        PROGRESS_LAST,  /* and so is the capture */
};

/* `now` is CLOCK_MONOTONIC. `take` and `rest` may detach the source. */
struct source_ops {
        /* Fixes how far a round reads. Returns whether that takes in any record. */
        bool (*begin)(struct stream *stream, uint64_t now);
        /* The next record's time on the timeline: 0 if it has none, TIME_NEVER if none is left. */
        uint64_t (*peek)(struct stream *stream, uint64_t now);
        /* Stores or counts that record. Returns how many bytes it has read. */
        uint64_t (*take)(struct stream *stream);
        /* After each turn's commit. Returns how soon it wants another, or TIME_NEVER. */
        uint64_t (*rest)(struct stream *stream, uint64_t now, enum progress progress);
        /* Whether a round would get anywhere. */
        bool (*has_news)(const struct stream *stream);
        /* `handed_over`: the next daemon goes on with it. */
        void (*free)(struct stream *stream, bool handed_over);

        /* These may be NULL. The first tells the client what has become of its records. */
        void (*publish)(struct stream *stream);
        bool (*has_marker)(const struct stream *stream);
        void (*forget_marker)(struct stream *stream);
};

/* Embed it first. */
struct source {
        const struct source_ops *ops;
        int fd;        /* the memfd that the client handed over, or -1 */
        uint32_t size; /* of a ring */
        bool stored;   /* systemd has a copy */
        struct charge charge;
};

/* Embed it first. */
struct connection {
        /* Tells the client why, unless that is NULL, and frees the connection. */
        void (*dismiss)(struct connection *connection, int error, const char *why);
        bool (*has_hung_up)(const struct connection *connection);
};

struct stream {
        struct capture *capture;
        TAILQ_ENTRY(stream) link;
        struct connection *connection; /* NULL between connections */
        struct source *source;         /* NULL while no record can come */
        enum clock_kind stamp_clock;   /* the one that the client was told to use */
        uint64_t last_active;          /* CLOCK_MONOTONIC */
        bool observer; /* its records are from outside the process; see intake/observation.h */
        bool proxy;    /* such a one that reports in the process's stead */

        struct sidecar_cursor cursor;
        bool open;  /* it has, or had, a memfd in which more may lie */
        bool dirty; /* the sidecar lacks these two */

        uint64_t latest;   /* the time of its latest record */
        uint64_t next;     /* within a turn, what `peek` said */
        bool stuck;        /* rounds go on without it, as its next record is never finished */
        bool interrupted;  /* its next record came in part, and may yet be sent again */
        uint64_t in_batch; /* records that the next commit decides on */
        uint64_t discarded;
        int discard_error;
};

static inline bool stream_has_memfd(const struct stream *stream)
{
        return stream->source && stream->source->fd >= 0;
}

static inline bool stream_has_news(const struct stream *stream)
{
        return stream->source && stream->source->ops->has_news(stream);
}
