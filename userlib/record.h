/* SPDX-License-Identifier: MIT */
/* Getting one record into the ring: begin it, put its body, end it. */
#pragma once

#include <string.h>

#include "daemon-link.h"
#include "drops.h"

struct record {
        struct jitdump *handle;
        struct patience patience;
        struct ring *ring;
        uint64_t now;
        uint8_t clock;

        uint32_t size;
        uint64_t position;
        bool spilled;
        uint8_t *start;
        uint8_t *cursor;
};

/* What only our own adapters say about code. They link the library statically. */
struct load_extras {
        const void *frame; /* how to unwind it, as the adapter's frame.h says */
        size_t frame_size; /* up to WIRE_FRAME_MAX */
        const void *links;
        size_t links_size; /* up to WIRE_LINKS_MAX */
        bool bytecode;     /* no machine code: lines are by bytecode index, and the dump lacks it */
};

/* jitdump_load_code() with those. */
int record_load(struct jitdump *handle, const struct jitdump_code *code,
                const struct load_extras *extras);

/* The slow parts of what follows. */
int record_find_ring(struct record *record);
int record_find_room(struct record *record, struct wire_record header, uint64_t extent);
void record_end_spill(struct record *record, bool keep);
void record_tend_link(struct record *record);

/* For a record that is turned down, so that its addresses keep no stale name. Returns `error`. */
int record_drop(struct jitdump *handle, struct wire_record header, uint64_t extent, int error);

/* Waits for the daemon to get as far as `position`. -ESTALE: the ring was given up. */
int ring_await_tail(struct jitdump *handle, struct ring *ring, uint64_t position,
                    struct patience *patience);

static inline void record_put(struct record *record, const void *data, size_t size)
{
        memcpy(record->cursor, data, size);
        record->cursor += size;
}

/* Like record_put(), for memory of which pages may be unreadable. */
void record_put_carefully(struct record *record, const void *data, size_t size);

static inline void note_largest(_Atomic uint64_t *largest, uint64_t value)
{
        uint64_t known = load_relaxed(largest);

        while (known < value &&
               !atomic_compare_exchange_weak_explicit(largest, &known, value, memory_order_relaxed,
                                                      memory_order_relaxed))
                continue;
}

/*
 * `header` gets the time of the call if it has none. `extent` is as for drops_note(). Returns what
 * a notification does.
 */
int record_begin(struct record *record, struct jitdump *handle, struct wire_record header,
                 uint64_t extent);

/* Passing the header itself to a slow path would keep it in memory on the fast one. */
#define header_copy(header)                                                                        \
        ((struct wire_record){ .type = (header).type,                                              \
                               .clock = (header).clock,                                            \
                               .time = (header).time,                                              \
                               .address = (header).address })

/* The same, for the call whose speed counts most. */
static ALWAYS_INLINE int record_begin_inline(struct record *record, struct jitdump *handle,
                                             struct wire_record header, uint64_t extent)
{
        if (unlikely(!handle))
                return -ENOTCONN;
        if (header.type == WIRE_RECORD_LOAD && unlikely(extent > load_relaxed(&handle->largest))) {
                note_largest(&drops_largest_function, extent);
                store_relaxed(&handle->largest, (uint32_t)extent);
        }

        record->handle = handle;
        record->patience = (struct patience){ .duration = handle->wait };
        record->ring = atomic_load_explicit(&handle->session->accepting, memory_order_acquire);
        if (unlikely(!record->ring)) {
                int r = record_find_ring(record);
                if (r < 0)
                        return handle->had_ring
                                       ? record_drop(handle, header_copy(header), extent, r)
                                       : r;
        }

        struct ring *ring = record->ring;
        uint64_t span = wire_slot_span(header.size);

        record->clock = load_relaxed(&handle->stamp_clock);
        record->now = stamp_now(record->clock);
        record->size = header.size;
        record->spilled = span > wire_slot_span_max(ring->size);
        note_largest(&handle->latest[record->clock], record->now);

        if (likely(!record->spilled && load_relaxed(&ring->shared->refusal) == 0 &&
                   ring_reserve(ring, span,
                                atomic_load_explicit(&ring->limit, memory_order_acquire),
                                &record->position))) {
                record->start = (uint8_t *)(ring_slot(ring, record->position) + 1);
        } else {
                int r = record_find_room(record, header_copy(header), extent);
                if (r < 0)
                        return r;
        }

        /* By fields, as reading the header whole would have to wait for the stores that made it. */
        struct wire_record *placed = (struct wire_record *)record->start;
        placed->size = header.size;
        placed->type = header.type;
        placed->clock = header.clock ?: record->clock;
        placed->reserved = 0;
        placed->time = header.clock ? header.time : record->now;
        placed->address = header.address;
        record->cursor = (uint8_t *)(placed + 1);
        return 0;
}

static inline int record_end(struct record *record)
{
        struct ring *ring = record->ring;

        if (unlikely(record->spilled))
                record_end_spill(record, true);
        ring_seal(ring, record->position, record->size, record->spilled ? WIRE_SLOT_SPILLED : 0);

        if (unlikely(record->now >= atomic_load(&ring->shared->wake_time) || record->spilled ||
                     !load_relaxed(&record->handle->session->welcomed)))
                record_tend_link(record);
        return 0;
}
