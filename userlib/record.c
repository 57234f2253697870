/* SPDX-License-Identifier: MIT */
#include "record.h"

#include <sys/mman.h>
#include <unistd.h>

#define LONGEST_TICK (10 * NS_PER_MS) /* of the coarse clock */
#define PAUSE_MAX (50 * NS_PER_MS)

void record_drop_until(struct jitdump *handle, struct wire_record header, uint64_t extent,
                       uint64_t last)
{
        if (!handle || !handle->had_ring)
                return;
        if (!header.clock) {
                header.clock = load_relaxed(&handle->stamp_clock);
                header.time = last = stamp_now(header.clock);
        }
        /* A child inherits the gap with the code. */
        record_stamp(handle, load_relaxed(&handle->stamp_clock));

        /* A thread that makes the ring copies these afterwards, so one of us tells the daemon. */
        struct session *session = handle->session;
        if (!session->ring)
                drops_note(&session->early, &header, extent, last);
        if (session->ring)
                drops_note(session->ring->shared, &header, extent, last);
}

int record_drop(struct jitdump *handle, struct wire_record header, uint64_t extent, int error)
{
        record_drop_until(handle, header, extent, header.time);
        return error;
}

/* While calls come without a break, looks grow rarer. After a break, the first call looks. */
static void look_for_daemon(struct record *record)
{
        struct session *session = record->handle->session;
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE), pause = load_relaxed(&session->pause);
        uint64_t due = record_look_time(session);

        if (now < due)
                return;
        pause = now - due > LONGEST_TICK ? 0 : pause + NS_PER_MS + pause / 2;
        store_relaxed(&session->pause, pause < PAUSE_MAX ? pause : PAUSE_MAX);
        link_request(record->handle, LINK_LOOK, &record->patience);
}

int record_find_ring(struct record *record)
{
        struct jitdump *handle = record->handle;
        struct session *session = handle->session;

        look_for_daemon(record);
        if (load_relaxed(&session->lock))
                link_await(handle, &record->patience);

        record->ring = atomic_load(&session->accepting);
        if (record->ring)
                return 0;

        if (!load_relaxed(&handle->must_resend))
                atomic_store(&handle->must_resend, true);
        return load_relaxed(&session->refusal) == -EDQUOT ? -EDQUOT : -ENOTCONN;
}

/*
 * A daemon that is reading keeps wake_time ahead, and one that sleeps sets it to 0. So the time
 * comes either when it wants waking, or when it has died, which the attempt then shows.
 */
void record_tend_link(struct record *record)
{
        _Atomic uint64_t *wake_time = &record->ring->shared->wake_time;
        uint64_t due = atomic_load(wake_time);
        uint64_t next = record->now + stamp_while(record->clock);

        if ((record->now >= due && atomic_compare_exchange_strong(wake_time, &due, next)) ||
            (record->spilled && !ring_is_stalled(record->ring)))
                link_request(record->handle, LINK_WAKE, &record->patience);
        else if (!load_relaxed(&record->handle->session->welcomed))
                link_look_if_due(record->handle, &record->patience);
}

static bool nap_until_tail_moves(struct jitdump *handle, struct ring *ring, uint64_t tail,
                                 struct patience *patience)
{
        UNNOTICED;
        uint64_t left = patience_left(patience);

        if (left == 0)
                return false;

        /* The daemon stores the tail and then looks at this word; we do the reverse. */
        atomic_store(&ring->shared->waiting, 1);
        if (atomic_load(&ring->shared->tail) == tail)
                futex_nap(&ring->shared->waiting, left);
        /* The daemon may have been replaced, by one that has yet to get the ring. */
        if (ring_tail(ring) == tail)
                link_look_if_due(handle, patience);
        return true;
}

int ring_await_tail(struct jitdump *handle, struct ring *ring, uint64_t position,
                    struct patience *patience)
{
        for (uint64_t tail; (tail = ring_tail(ring)) < position;) {
                const struct ring *accepting = atomic_load(&handle->session->accepting);

                if (accepting && accepting != ring)
                        return -ESTALE;
                if (!nap_until_tail_moves(handle, ring, tail, patience))
                        return -ETIMEDOUT;
        }
        return 0;
}

static void nudge_daemon(struct record *record, uint64_t tail)
{
        _Atomic uint64_t *nudged_tail = &record->ring->nudged_tail;

        if (load_relaxed(nudged_tail) != tail && atomic_exchange(nudged_tail, tail) != tail)
                link_request(record->handle, LINK_WAKE, &record->patience);
}

/* False once a wait has run out, in this call or in an earlier one at the same tail. */
static bool wait_for_daemon(struct record *record, uint64_t tail)
{
        struct ring *ring = record->ring;

        if (load_relaxed(&ring->stalled_tail) == tail)
                return false;
        nudge_daemon(record, tail);
        if (nap_until_tail_moves(record->handle, ring, tail, &record->patience))
                return true;
        store_relaxed(&ring->stalled_tail, tail);
        return false;
}

static bool reserve_below(struct record *record, uint64_t span, uint64_t limit)
{
        uint64_t next_stop = ring_populate(record->ring, span, limit);

        if (!ring_reserve(record->ring, span, limit, &record->position))
                return false;
        atomic_store_explicit(&record->ring->limit, next_stop, memory_order_release);
        return true;
}

/* The last eighth of the ring is for calls that have waited, so new ones cannot starve them. */
static int reserve_slot(struct record *record, uint64_t span)
{
        struct ring *ring = record->ring;

        for (bool waited = false, may_wait = true;; waited = true) {
                uint64_t tail = ring_tail(ring);

                if (reserve_below(record, span, tail + ring->size / 2))
                        return 0;
                nudge_daemon(record, tail);
                if (reserve_below(record, span, tail + ring->size - ring->size / 8) ||
                    (waited && ring_reserve(ring, span, tail + ring->size, &record->position)))
                        return 0;
                if (!may_wait)
                        return -ENOBUFS;
                may_wait = wait_for_daemon(record, tail);
        }
}

/* The spill area is mapped from the page in which it begins. */
static size_t spill_lead(const struct ring *ring)
{
        return wire_spill_offset(ring->size) % (size_t)sysconf(_SC_PAGESIZE);
}

static int map_spill(struct record *record)
{
        UNNOTICED;
        struct ring *ring = record->ring;
        size_t lead = spill_lead(ring);

        if (descriptor_get(&ring->file) < 0)
                link_request(record->handle, LINK_LOOK, &record->patience);

        uint8_t *area =
                mmap(NULL, lead + record->size, PROT_READ | PROT_WRITE, MAP_SHARED,
                     descriptor_get(&ring->file), (off_t)(wire_spill_offset(ring->size) - lead));
        if (area == MAP_FAILED)
                return -ENOBUFS;
        record->start = area + lead;
        return 0;
}

static COLD void end_spill(struct record *record, bool keep)
{
        UNNOTICED;
        size_t lead = spill_lead(record->ring);

        munmap(record->start - lead, lead + record->size);
        ring_release_spill(record->ring, keep ? record->position + wire_slot_span(0) : 0);
}

static int reserve_spill(struct record *record)
{
        struct ring *ring = record->ring;

        for (uint64_t tail = ring_tail(ring); !ring_claim_spill(ring); tail = ring_tail(ring))
                if (!wait_for_daemon(record, tail))
                        return -ENOBUFS;

        int r = map_spill(record);
        if (r < 0) {
                ring_release_spill(ring, 0);
                return r;
        }
        r = reserve_slot(record, wire_slot_span(0));
        if (r < 0)
                end_spill(record, false);
        return r;
}

int record_find_room(struct record *record, struct wire_record header, uint64_t extent)
{
        struct wire_ring *shared = record->ring->shared;
        int r;

        if (record->spilled && record->size > record->ring->spill_size)
                return record_drop(record->handle, header, extent, -EMSGSIZE);

        if (load_relaxed(&shared->refusal) != 0)
                r = -EDQUOT;
        else if (record->spilled)
                r = reserve_spill(record);
        else if ((r = reserve_slot(record, wire_slot_span(record->size))) == 0)
                record->start = (uint8_t *)(ring_slot(record->ring, record->position) + 1);

        if (r < 0) {
                record_drop(record->handle, header, extent, r);
                atomic_fetch_add(r == -EDQUOT ? &shared->dropped_refused : &shared->dropped_stalled,
                                 1);
                record->spilled = false;
                record_tend_link(record);
        }
        return r;
}

int record_begin(struct record *record, struct jitdump *handle, struct wire_record header,
                 uint64_t extent)
{
        if (!handle)
                return -ENOTCONN;
        if (header.type == WIRE_RECORD_LOAD && extent > load_relaxed(&handle->largest)) {
                note_largest(&drops_largest_function, extent);
                store_relaxed(&handle->largest, (uint32_t)extent);
        }

        record->handle = handle;
        record->patience = (struct patience){ .duration = handle->wait };
        record->ring = atomic_load_explicit(&handle->session->accepting, memory_order_acquire);
        int r = record->ring ? 0 : record_find_ring(record);
        if (r < 0)
                return record_drop(handle, header, extent, r);

        record->clock = load_relaxed(&handle->stamp_clock);
        record->now = record_stamp(handle, record->clock);
        record->size = header.size;
        record->spilled = wire_slot_span(header.size) > wire_slot_span_max(record->ring->size);
        if (ring_reserve_at_once(record->ring, wire_slot_span(header.size), &record->position))
                record->start = (uint8_t *)(ring_slot(record->ring, record->position) + 1);
        else if ((r = record_find_room(record, header, extent)) < 0)
                return r;

        record->cursor = record->start;
        record_put_header(record, header, record->clock, record->now);
        return 0;
}

int record_end(struct record *record)
{
        struct ring *ring = record->ring;

        if (record->spilled)
                end_spill(record, true);
        ring_seal(ring, record->position, record->size, record->spilled ? WIRE_SLOT_SPILLED : 0);
        if (record->spilled || record_link_is_due(record->handle, ring, record->now))
                record_tend_link(record);
        return 0;
}

void record_put_carefully(struct record *record, const void *data, size_t size)
{
        const struct ring *ring = record->ring;
        uint64_t offset = record->spilled ? wire_spill_offset(ring->size) +
                                                    (uint64_t)(record->cursor - record->start)
                                          : (uint64_t)(record->cursor - (uint8_t *)ring->shared);

        if (ring_copy_carefully(ring, offset, data, size) < 0) {
                /* The runtime has closed the ring's descriptor. The daemon can give it back. */
                link_request(record->handle, LINK_LOOK, &record->patience);
                if (ring_copy_carefully(ring, offset, data, size) < 0)
                        memset(record->cursor, 0, size);
        }
        record->cursor += size;
}
