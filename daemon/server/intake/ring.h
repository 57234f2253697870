/* SPDX-License-Identifier: MIT */
/*
 * The consumer's side of a client's ring. The client can rewrite any of it at any time, so each
 * value is read once and checked against our own bounds, and records are copied out before use.
 */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "wire.h"

struct ring {
        struct wire_ring *shared; /* NULL if there is no ring */
        int fd;
        uint32_t size;
        uint64_t stream;
};

/* What is wrong with a client's descriptor as a ring of this size, or NULL. */
const char *ring_check(int fd, uint32_t size);

/* Takes `fd`, which has passed that check, only on success. */
int ring_init(struct ring *ring, int fd, uint32_t size, uint64_t stream);

/* Returns the descriptor, whose closing may take a while. */
int ring_deinit(struct ring *ring);

static inline uint64_t ring_head(const struct ring *ring)
{
        return atomic_load(&ring->shared->head);
}

/*
 * Copies the record at `*position`, which is below `head`, into `record` and moves the position on.
 * Fails with -EAGAIN if it is not finished, and with -EBADMSG if the ring makes no sense.
 */
int ring_take(const struct ring *ring, uint64_t *position, uint64_t head, struct buffer *record);

/* The same for the record's header alone, and the position stays. It may be anything. */
int ring_peek(const struct ring *ring, uint64_t position, struct wire_record *ret_header);

/* Moves on from an unfinished slot, but past no finished one. Only once the producers are dead. */
uint64_t ring_skip_torn(const struct ring *ring, uint64_t position, uint64_t head);

/* Frees the slots below `position`, and wakes whoever waits for that. */
void ring_publish(const struct ring *ring, uint64_t position);
