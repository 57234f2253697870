/* SPDX-License-Identifier: MIT */
#include "server/intake/drops.h"

bool drops_have_news(const struct drops *drops, const struct stream *stream,
                     const struct wire_ring *shared)
{
        return shared->dropped_stalled > stream->cursor.dropped_stalled ||
               shared->dropped_refused > stream->cursor.dropped_refused ||
               shared->drops_noted != drops->noted;
}

static bool count(struct stream *stream, enum loss_reason reason, uint64_t dropped,
                  uint64_t *counted)
{
        if (dropped <= *counted)
                return false;
        /* No honest client gets near the bound, which keeps a liar from wrapping the totals. */
        journal_count_loss(&stream->capture->journal, reason,
                           min_u64(dropped - *counted, UINT32_MAX));
        *counted = dropped;
        stream->dirty = true;
        return true;
}

/* The client may be widening it, so any mix of its values is at least what it was before. */
static void read_entry(struct stream *stream, const struct wire_drop *entry)
{
        uint64_t start = entry->start, end = entry->end, first = entry->first, last = entry->last;
        uint8_t clock = entry->clock;

        if (!stream_date(stream, &first, clock) || !stream_date(stream, &last, clock)) {
                stream_lose_track(stream, capture_now(stream->capture));
                return;
        }

        struct fact fact = entry->type == WIRE_DROP_MOVE
                                   ? (struct fact){ first, start, .target = end, .type = FACT_MOVE }
                                   : fact_gap(start, excess_u64(end, start), first, last);
        stream_defer_loss(stream, &fact);
}

static void read_list(struct drops *drops, struct stream *stream, const struct wire_ring *shared)
{
        if (!drops->states)
                drops->states = calloc(WIRE_DROPS_MAX, sizeof(*drops->states));

        for (size_t i = 0; i < WIRE_DROPS_MAX; i++) {
                uint32_t state = shared->drops[i].state;

                if (state <= 1 || (drops->states && drops->states[i] == state))
                        continue;
                read_entry(stream, &shared->drops[i]);
                if (drops->states)
                        drops->states[i] = state;
        }
}

void drops_read(struct drops *drops, struct stream *stream, const struct wire_ring *shared,
                uint64_t unread)
{
        struct sidecar_cursor *cursor = &stream->cursor;
        uint64_t since = drops->looked ?: stream->latest + 1;

        /* The counts first, since the client notes a drop before it counts it. */
        bool stalled =
                count(stream, LOSS_STALLED, shared->dropped_stalled, &cursor->dropped_stalled);
        bool refused = count(stream, LOSS_CAP, shared->dropped_refused, &cursor->dropped_refused);
        uint32_t noted = shared->drops_noted;

        drops->looked = stream->capture->schedule.horizon;
        if ((stalled || refused) && !(shared->flags & WIRE_RING_DROPS)) {
                /* A ring cannot have been full before its first record. */
                struct fact gap = fact_gap_everywhere(
                        refused || unread >= SOURCE_BLOCKED ? since : max_u64(since, unread),
                        capture_now(stream->capture));

                stream_defer_loss(stream, &gap);
        }
        if (noted != drops->noted) {
                read_list(drops, stream, shared);
                drops->latest = capture_now(stream->capture);
        }
        drops->noted = noted;
}

void drops_release(struct drops *drops, const struct stream *stream, struct wire_ring *shared)
{
        if (backlog_next_time(&stream->capture->schedule.backlog) <= drops->latest)
                return;

        /* One that has changed since stays, and is read again. */
        for (size_t i = 0; drops->states && i < WIRE_DROPS_MAX; i++)
                if (drops->states[i] > 0 && drops->states[i] % 2 == 0)
                        atomic_compare_exchange_strong(&shared->drops[i].state, &drops->states[i],
                                                       0);
        free(STEAL(drops->states));
}
