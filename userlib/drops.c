/* SPDX-License-Identifier: MIT */
#include "drops.h"

/* The other entries are for drops that are FAR from all, which merging would widen the most. */
#define EXACT_MAX 64
#define FAR (64U << 10)
#define TRIES_MAX 100

_Atomic uint64_t drops_largest_function;

struct drop {
        uint64_t start, end, first, last;
        uint8_t type, clock;
};

/* What it costs to put the drop there: 0 for nothing, and UINT64_MAX if it cannot go there. */
static uint64_t cost(const struct wire_drop *entry, uint32_t state, bool exact,
                     const struct drop *drop)
{
        uint64_t start = load_relaxed(&entry->start), end = load_relaxed(&entry->end);

        if (state == 0 && (exact || drop->type == WIRE_DROP_RANGE))
                return exact ? 0 : FAR;
        if (state == 0 || (state & 1) || drop->type != WIRE_DROP_RANGE ||
            load_relaxed(&entry->type) != WIRE_DROP_RANGE ||
            load_relaxed(&entry->clock) != drop->clock)
                return UINT64_MAX;
        return 1 + (start > drop->end   ? start - drop->end
                    : drop->start > end ? drop->start - end
                                        : 0);
}

static void widen(_Atomic uint64_t *low, _Atomic uint64_t *high, uint64_t from, uint64_t to,
                  bool fresh)
{
        if (fresh || from < load_relaxed(low))
                store_relaxed(low, from);
        if (fresh || to > load_relaxed(high))
                store_relaxed(high, to);
}

static bool try_to_note(struct wire_ring *ring, const struct drop *drop)
{
        struct wire_drop *entry = NULL;
        uint64_t least = UINT64_MAX;
        uint32_t state = 0;

        for (unsigned i = 0; i < WIRE_DROPS_MAX && least > 0; i++) {
                uint32_t seen = atomic_load(&ring->drops[i].state);
                uint64_t price = cost(&ring->drops[i], seen, i < EXACT_MAX, drop);

                /* The last two are one for each clock, so that every drop finds a place. */
                if (price < least &&
                    (i + 2 < WIRE_DROPS_MAX || WIRE_DROPS_MAX - i == drop->clock)) {
                        least = price;
                        entry = &ring->drops[i];
                        state = seen;
                }
        }
        if (!entry || !atomic_compare_exchange_strong(&entry->state, &state, state + 1))
                return false;

        /* The daemon may have freed it, and another thread used it, since we looked. */
        bool fits = cost(entry, state, true, drop) != UINT64_MAX;
        if (fits) {
                store_relaxed(&entry->type, drop->type);
                store_relaxed(&entry->clock, drop->clock);
                widen(&entry->start, &entry->end, drop->start, drop->end, state == 0);
                widen(&entry->first, &entry->last, drop->first, drop->last, state == 0);
        }
        atomic_store(&entry->state, state + 2 ?: 2);
        atomic_fetch_add(&ring->drops_noted, 1);
        return fits;
}

static void note_range(struct wire_ring *ring, struct drop drop, uint64_t start, uint64_t size)
{
        drop.type = WIRE_DROP_RANGE;
        drop.start = start;
        drop.end = start + size < start ? UINT64_MAX : start + size;

        for (unsigned tries = 0; tries < TRIES_MAX; tries++)
                if (try_to_note(ring, &drop))
                        return;
        /* From now on the daemon goes by the counts. */
        atomic_fetch_and(&ring->flags, ~WIRE_RING_DROPS);
}

static void note(struct wire_ring *ring, struct drop drop)
{
        bool is_move = drop.type == WIRE_DROP_MOVE;

        if (is_move && try_to_note(ring, &drop))
                return;
        note_range(ring, drop, drop.start, is_move ? 1 : drop.end - drop.start);
        if (is_move)
                note_range(ring, drop, drop.end, load_relaxed(&drops_largest_function) ?: 1);
}

void drops_note(struct wire_ring *ring, const struct wire_record *header, uint64_t extent,
                uint64_t last)
{
        bool is_move = header->type == WIRE_RECORD_MOVE;

        if (header->type != WIRE_RECORD_TIMERS)
                note(ring,
                     (struct drop){ header->address, extent + (is_move ? 0 : header->address),
                                    header->time, last, is_move ? WIRE_DROP_MOVE : WIRE_DROP_RANGE,
                                    header->clock });
}

void drops_copy(struct wire_ring *ring, const struct wire_ring *from)
{
        for (const struct wire_drop *it = from->drops; it < from->drops + WIRE_DROPS_MAX; it++)
                if (it->state > 1)
                        note(ring, (struct drop){ it->start, it->end, it->first, it->last, it->type,
                                                  it->clock });
}
