/* SPDX-License-Identifier: MIT */
/* The records that a client has dropped, from its ring's header to gaps in its capture. */
#pragma once

#include "server/capture/stream.h"
#include "wire.h"

/* A zeroed one has seen none. */
struct drops {
        uint32_t noted;   /* the header's, when the list was read last */
        uint32_t *states; /* of its entries then, until they are freed */
        uint64_t latest;  /* of the gaps that those have left in the backlog */
        uint64_t looked;  /* when the counts were read last, on the timeline */
};

bool drops_have_news(const struct drops *drops, const struct stream *stream,
                     const struct wire_ring *shared);

/* Counts the new ones, and defers their gaps. The first unread record has the time `unread`. */
void drops_read(struct drops *drops, struct stream *stream, const struct wire_ring *shared,
                uint64_t unread);

/* After a commit: frees the entries that were read, if their gaps are stored. */
void drops_release(struct drops *drops, const struct stream *stream, struct wire_ring *shared);
