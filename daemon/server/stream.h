/* SPDX-License-Identifier: MIT */
/*
 * One client's sequence of records, through its socket or from a source that it handed over: a
 * ring, or a dump to follow. A stream outlives connections and daemons: its cursor is committed
 * together with its records, so each is stored exactly once.
 */
#pragma once

#include "server/capture.h"
#include "server/notification.h"
#include "server/ring.h"

struct stream {
        struct capture *capture;
        TAILQ_ENTRY(stream) link;
        struct client *client; /* NULL between connections */

        struct sidecar_cursor cursor;
        bool open;  /* it has, or had, a source in which more may lie */
        bool dirty; /* the sidecar lacks these two */

        bool interrupted;  /* its next record came in part, and may yet be sent again */
        uint64_t in_batch; /* records that the next commit decides on */
        uint64_t discarded;
        int discard_error;

        struct ring ring;
        struct charge ring_charge;
        struct follower *follower;   /* NULL without a dump to follow */
        bool source_stored;          /* systemd has a copy */
        enum clock_kind stamp_clock; /* the one that the client was told to use */
        uint64_t published;          /* the ring's tail */
        uint64_t goal;               /* its head, or the dump's size... */
        uint64_t goal_time;          /* ...at this CLOCK_MONOTONIC time */
        uint64_t refill_time;        /* from then until the ring is due to be read again */
        uint64_t caught_up;          /* all that was accepted by then is dealt with */
        uint64_t last_active;
};

int stream_new(struct capture *capture, uint64_t id, struct stream **ret_stream);
void stream_free(struct stream *stream);
struct stream *stream_find(struct capture *capture, uint64_t id);

/* Puts it last among its capture's. Returns it. */
struct stream *stream_requeue(struct stream *stream);

/* For a stream that will not come back. */
void stream_count_interrupted(struct stream *stream);

/* -EDQUOT: the user has too many. */
int stream_charge_source(const struct stream *stream, struct charge *charge);

/* Takes `*fd` on success. */
int stream_attach_ring(struct stream *stream, int *fd, uint32_t size);

/* `complete`: nothing can be left in it. */
void stream_detach_source(struct stream *stream, bool complete);

/* Hands the stream to the capture that succeeds its own. */
void stream_move(struct stream *stream, struct capture *successor);

/* Adds a record to the capture's batch, or counts it. -EBADMSG also means that the client is at
 * fault. */
int stream_store(struct stream *stream, struct bytes record, const char **ret_cause);
int stream_apply(struct stream *stream, const struct notification *notification,
                 const char **ret_cause);
void stream_discard(struct stream *stream, enum loss_reason reason, uint64_t count, int error);

void stream_after_commit(struct stream *stream, int error);

/* Puts a client's stamp on the timeline. False if it lies in the future. */
bool stream_date(const struct stream *stream, uint64_t *time, enum clock_kind clock);

/* The time of the first unread record in its source, on the timeline, or TIME_NEVER. */
uint64_t stream_next_time(struct stream *stream);

/* Whether the source holds records, drops or a close that have not been dealt with. */
bool stream_has_news(const struct stream *stream);

/* Whether all that was accepted by that CLOCK_MONOTONIC time has been dealt with. */
bool stream_is_caught_up(const struct stream *stream, uint64_t time);

/* An ended capture gets what was there at its end, whoever still holds the source. */
static inline bool stream_goal_is_last(const struct stream *stream)
{
        return capture_has_ended(stream->capture) &&
               stream->goal_time >= stream->capture->end_noticed;
}

static inline bool stream_has_ring(const struct stream *stream)
{
        return stream->ring.shared != NULL;
}

static inline bool stream_has_source(const struct stream *stream)
{
        return stream_has_ring(stream) || stream->follower;
}
