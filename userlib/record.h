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

/* The slow parts of record_begin() and record_end(). */
int record_find_ring(struct record *record);
COLD int record_find_room(struct record *record, struct wire_record header, uint64_t extent);
COLD void record_tend_link(struct record *record);

/* For a record that is turned down, so that its addresses keep no stale name. Returns `error`. */
COLD int record_drop(struct jitdump *handle, struct wire_record header, uint64_t extent, int error);

/* The same for a change at some time between that in `header` and `last`. */
COLD void record_drop_until(struct jitdump *handle, struct wire_record header, uint64_t extent,
                            uint64_t last);

/* Waits for the daemon to get as far as `position`. -ESTALE: the ring was given up. */
COLD int ring_await_tail(struct jitdump *handle, struct ring *ring, uint64_t position,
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

int record_end(struct record *record);

/* The steps of those two that jitdump_load() takes by itself while nothing is in its way. */

static inline uint64_t record_stamp(struct jitdump *handle, uint8_t clock)
{
        uint64_t now = stamp_now(clock);

        note_largest(&handle->latest[clock], now);
        return now;
}

/* By fields, as reading the header whole would have to wait for the stores that made it. */
static inline void record_put_header(struct record *record, struct wire_record header,
                                     uint8_t clock, uint64_t now)
{
        struct wire_record *placed = (struct wire_record *)record->cursor;

        placed->size = header.size;
        placed->type = header.type;
        placed->clock = header.clock ?: clock;
        placed->reserved = 0;
        placed->time = header.clock ? header.time : now;
        placed->address = header.address;
        record->cursor += sizeof(*placed);
}

static inline bool record_link_is_due(const struct jitdump *handle, const struct ring *ring,
                                      uint64_t now)
{
        return now >= atomic_load(&ring->shared->wake_time) ||
               !load_relaxed(&handle->session->welcomed);
}

/* When a notification that finds no ring next looks for a daemon, on the coarse clock. */
static inline uint64_t record_look_time(const struct session *session)
{
        return load_relaxed(&session->next_look) + load_relaxed(&session->pause);
}

/* Whether record_begin() would do nothing but return -ENOTCONN. */
static inline bool record_goes_nowhere(const struct jitdump *handle)
{
        return clock_ns(CLOCK_MONOTONIC_COARSE) < record_look_time(handle->session) &&
               !load_relaxed(&handle->session->lock) && !load_relaxed(&handle->had_ring) &&
               load_relaxed(&handle->must_resend);
}
