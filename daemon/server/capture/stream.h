/* SPDX-License-Identifier: MIT */
/* A stream within its capture: its life, its source's, and its losses. */
#pragma once

#include "server/capture/capture.h"

#define STREAM_SOURCE_PREFIX "ring-" /* in systemd's store. With a size of 0, it is a dump */

int stream_new(struct capture *capture, uint64_t id, struct stream **ret_stream);
struct stream *stream_find(struct capture *capture, uint64_t id);

/* With their connections and sources. */
void stream_free(struct stream *stream);
void streams_free(struct capture *capture);

/* For a source with a memfd, before it is attached. -EDQUOT: the user has too many. */
int stream_charge_source(const struct stream *stream, struct source *source);
void stream_attach_source(struct stream *stream, struct source *source);

/* Gives systemd a copy of the source's memfd, if there is one and systemd lacks it. */
void stream_store_source(struct stream *stream);

/* `complete`: nothing can be left in it. */
void stream_detach_source(struct stream *stream, bool complete);

/* For a stream that will not come back. */
void stream_close(struct stream *stream);

/* Hands the stream to the capture that succeeds its own. */
void stream_move(struct stream *stream, struct capture *successor);

/* Counts records as lost, and has the client told. An observer's are no loss of the process's. */
void stream_discard(struct stream *stream, enum loss_reason reason, uint64_t count, int error);

/* Leaves the gap of a lost record or a gap, in the capture and in its pools. */
void stream_lose(struct stream *stream, const struct fact *fact);

/* The same for a gap or a move whose place is among records that may be unread. */
void stream_defer_loss(struct stream *stream, const struct fact *fact);

/* Records of which nothing is known were lost after its latest one, and by `until` if not 0. */
void stream_lose_track(struct stream *stream, uint64_t until);

/* Whether any but an observer has said hello. */
bool streams_have_client(const struct capture *capture);

/* Whether a proxy is reporting in the process's stead. */
bool streams_have_proxy(const struct capture *capture);

/* Puts a client's stamp on the timeline. False if it is no time, or lies in the future. */
bool stream_date(const struct stream *stream, uint64_t *time, unsigned clock);
