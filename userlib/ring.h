/* SPDX-License-Identifier: MIT */
/*
 * The producers' side of a ring. A thread reserves a slot by moving the head, fills it and seals
 * it, and holds no lock meanwhile. Nothing here waits or talks to the daemon.
 */
#pragma once

#include "system.h"

#define RING_PREFETCH_MAX 1024

struct ring {
        struct wire_ring *shared;
        uint64_t stream;
        uint32_t size;
        uint32_t spill_size;
        struct descriptor file;

        _Atomic uint64_t limit;        /* slots that end here or before need no look at the tail */
        _Atomic uint64_t nudged_tail;  /* the tail when the daemon last heard of a filling ring */
        _Atomic uint64_t stalled_tail; /* the tail when a wait last ran out */
        _Atomic uint64_t discards_reported;
        _Atomic uint32_t populated; /* so many bytes of slots have or are getting their pages */

        /* The spill area is free once the tail is here. 0: it is empty, too. */
        _Atomic uint64_t spill_end;
};

int ring_init(struct ring *ring, uint32_t size);
void ring_deinit(struct ring *ring);

static inline uint64_t ring_tail(const struct ring *ring)
{
        /* Orders the daemon's reading of the slots below it before our writing there. */
        return atomic_load_explicit(&ring->shared->tail, memory_order_acquire);
}

static inline bool ring_is_stalled(const struct ring *ring)
{
        return load_relaxed(&ring->stalled_tail) == ring_tail(ring);
}

static inline bool ring_reserve(struct ring *ring, uint64_t span, uint64_t limit,
                                uint64_t *ret_position)
{
        uint64_t head = load_relaxed(&ring->shared->head);

        /*
         * Sequentially consistent, as is the later load of wake_time: either the daemon sees this
         * head before it sleeps, or we see that it sleeps.
         */
        while (head + span <= limit) {
                if (atomic_compare_exchange_weak(&ring->shared->head, &head, head + span)) {
                        *ret_position = head;
                        return true;
                }
        }
        return false;
}

/* Fails if that would take a look at the tail, more pages or the spill area. */
static inline bool ring_reserve_at_once(struct ring *ring, uint64_t span, uint64_t *ret_position)
{
        return span <= wire_slot_span_max(ring->size) &&
               load_relaxed(&ring->shared->refusal) == 0 &&
               ring_reserve(ring, span, atomic_load_explicit(&ring->limit, memory_order_acquire),
                            ret_position);
}

static inline struct wire_slot *ring_slot(const struct ring *ring, uint64_t position)
{
        return (struct wire_slot *)((char *)ring->shared + wire_slot_offset(ring->size, position));
}

static inline void ring_seal(struct ring *ring, uint64_t position, uint32_t record_size,
                             uint32_t flags)
{
        struct wire_slot *slot = ring_slot(ring, position);

        slot->record_size = record_size;
        slot->flags = flags;
        /* Publishes the record; pairs with the daemon's acquiring load. */
        atomic_store_explicit(&slot->seal, wire_seal(ring->stream, position), memory_order_release);
}

/*
 * The daemon has read these lines since we last had them, and they can come back between calls.
 * Unless it is inlined early, gcc finds that this has no effect and drops it.
 */
static ALWAYS_INLINE void ring_prefetch(const struct ring *ring, uint64_t position, uint64_t span)
{
        const char *slot = (const char *)ring_slot(ring, position);
        const char *end = slot + (span < RING_PREFETCH_MAX ? span : RING_PREFETCH_MAX);

        for (; slot < end; slot += WIRE_SLOT_ALIGN)
                __builtin_prefetch(slot, 1);
}

/* Takes the spill area if it is free. Release it with the end of its slot, or 0 without one. */
bool ring_claim_spill(struct ring *ring);
void ring_release_spill(struct ring *ring, uint64_t slot_end);

/* Lowers a limit to the slots that have their pages, after adding more if the head is near. */
uint64_t ring_populate(struct ring *ring, uint64_t span, uint64_t limit);

/* Gives the memory of a consumed spill back. */
void ring_trim_spill(struct ring *ring);

/* Copies to an offset in the ring's file through the kernel, with zeros for unreadable pages. */
int ring_copy_carefully(const struct ring *ring, uint64_t offset, const void *from, size_t size);
