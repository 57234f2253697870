/* SPDX-License-Identifier: MIT */
/* The process's timers: switching them on, naming them, and reporting their totals. */
#include "timer.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "record.h"

/* Each report adds the whole table to the capture, so polls space them from 1 s up to 256 s. */
#define REPORT_DOUBLINGS_MAX 8

_Static_assert(JITDUMP_TIMERS_MAX == WIRE_TIMERS_MAX &&
                       JITDUMP_TIMER_NAME_MAX + 1 == WIRE_TIMER_NAME_SIZE,
               "the header states the protocol's limits");

PUBLIC int jitdump_timers_active;
struct timing *_Atomic timing_instance;

/* Filled from the front, and never emptied. */
static struct jitdump_timer *_Atomic timers[JITDUMP_TIMERS_MAX];
static _Atomic bool switch_decided;

static bool environment_says(const char *word)
{
        return strcmp(secure_getenv("JITDUMP_TIMERS") ?: "", word) == 0;
}

static int timing_init(struct timing *timing)
{
        timing->totals = mmap(NULL, sizeof(*timing->totals), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (timing->totals == MAP_FAILED)
                return -ENOMEM;

        /* The destructor is the C library's, so a thread may end after we are unloaded. */
        int r = madvise(timing->totals, sizeof(*timing->totals), MADV_WIPEONFORK) < 0
                        ? -ENOSYS
                        : -pthread_key_create(&timing->thread_key, free);
        if (r != 0) {
                munmap(timing->totals, sizeof(*timing->totals));
                return r;
        }
        timer_clock_init(&timing->clock, !environment_says("monotonic"));
        return 0;
}

static int timing_create(void)
{
        struct timing *timing = calloc(1, sizeof(*timing)), *none = NULL;

        if (!timing)
                return -ENOMEM;

        int r = timing_init(timing);
        if (r == 0) {
                if (atomic_compare_exchange_strong(&timing_instance, &none, timing))
                        return 0;
                pthread_key_delete(timing->thread_key);
                munmap(timing->totals, sizeof(*timing->totals));
        }
        free(timing);
        return r;
}

PUBLIC int jitdump_timers_enable(int on)
{
        UNNOTICED;
        struct timing *timing = atomic_load(&timing_instance);

        int r = on && !timing ? timing_create() : 0;
        if (r < 0)
                return r;

        __atomic_store_n(&jitdump_timers_active, on != 0, __ATOMIC_RELEASE);
        /* Only now, or another thread could create a timer and find it still off. */
        atomic_store(&switch_decided, true);
        if (!on && timing)
                atomic_fetch_add(&timing->pauses, 1);
        return 0;
}

/* Returns the timer that has this name from now on, or NULL if there is no room. */
static struct jitdump_timer *enlist(struct jitdump_timer *timer)
{
        for (timer->index = 0; timer->index < JITDUMP_TIMERS_MAX; timer->index++) {
                struct jitdump_timer *there = NULL;

                if (atomic_compare_exchange_strong(&timers[timer->index], &there, timer))
                        return timer;
                if (strcmp(there->name, timer->name) == 0)
                        return there;
        }
        return NULL;
}

PUBLIC int jitdump_timer_create(const char *name, enum jitdump_timer_role role,
                                struct jitdump_timer **ret)
{
        UNNOTICED;

        if (!ret)
                return -EINVAL;
        *ret = NULL;
        if (!name || !*name || (unsigned)role > JITDUMP_TIMER_CALLBACK)
                return -EINVAL;

        size_t length = strnlen(name, JITDUMP_TIMER_NAME_MAX + 1);
        if (length > JITDUMP_TIMER_NAME_MAX)
                return -EMSGSIZE;
        if (!atomic_load(&switch_decided) &&
            (environment_says("1") || environment_says("monotonic")))
                jitdump_timers_enable(true);

        struct jitdump_timer *timer = calloc(1, sizeof(*timer));
        if (!timer)
                return -ENOMEM;
        timer->role = role;
        memcpy(timer->name, name, length);

        struct jitdump_timer *named = enlist(timer);
        if (named != timer)
                free(timer);
        if (!named)
                return -ENOSPC;
        if (named->role != role)
                return -EEXIST;
        *ret = named;
        return 0;
}

/* Returns how many timers there are. */
static unsigned count_stops(const struct timing *timing, uint64_t *ret_stops)
{
        unsigned n = 0;

        for (*ret_stops = 0; n < JITDUMP_TIMERS_MAX && atomic_load(&timers[n]); n++)
                *ret_stops += load_relaxed(&timing->totals->timers[n].tally.count);
        return n;
}

static void put_timer(struct record *record, const struct timing *timing, unsigned index,
                      double ns_per_cycle)
{
        const struct jitdump_timer *timer = atomic_load(&timers[index]);
        const struct tally *tally = &timing->totals->timers[index].tally;
        uint64_t runtime = atomic_load(&tally->runtime), total = atomic_load(&tally->total);
        struct wire_timer entry = {
                .role = timer->role,
                .count = atomic_load(&tally->count),
                .total_ns = (uint64_t)((double)total * ns_per_cycle),
                .max_ns = (uint64_t)((double)atomic_load(&tally->max) * ns_per_cycle),
                .runtime_ns = (uint64_t)((double)runtime * ns_per_cycle),
                .total_cycles = timing->clock.kind == WIRE_CLOCK_COUNTER ? total : 0,
        };

        memcpy(entry.name, timer->name, sizeof(entry.name));
        record_put(record, &entry, sizeof(entry));
}

/* Unlike record_find_room(), giving up counts no loss and does not mark the ring as stalled. */
static int await_room(struct record *record)
{
        struct ring *ring = record->ring;
        uint64_t head = atomic_load(&ring->shared->head), room = ring->size - ring->size / 8;
        uint64_t end = head + wire_slot_span(record->spilled ? 0 : record->size);
        uint64_t needed = end > room ? end - room : 0;
        uint64_t spill_end = record->spilled ? load_relaxed(&ring->spill_end) : 0;

        if (spill_end > needed)
                needed = spill_end < head ? spill_end : head;
        if (ring_tail(ring) < needed)
                link_request(record->handle, LINK_WAKE, &record->patience);
        return ring_await_tail(record->handle, ring, needed, &record->patience);
}

/* Like record_begin(), but with the record's own patience, and only for a daemon that takes it. */
static int begin_report(struct record *record, bool optional)
{
        struct jitdump *handle = record->handle;

        /* The welcome may be waiting to be read. */
        if (!atomic_load(&handle->session->welcomed))
                link_request(handle, LINK_LOOK, &record->patience);

        record->ring = atomic_load(&handle->session->accepting);
        int r = record->ring ? 0 : record_find_ring(record);
        if (r < 0)
                return r;
        if (!load_relaxed(&handle->takes_timers))
                return atomic_load(&handle->session->welcomed) ? -EOPNOTSUPP : -ENOTCONN;

        record->spilled = wire_slot_span(record->size) > wire_slot_span_max(record->ring->size);
        r = optional ? await_room(record) : 0;
        if (r < 0)
                return r;

        record->clock = load_relaxed(&handle->stamp_clock);
        record->now = record_stamp(handle, record->clock);
        r = record_find_room(record, (struct wire_record){ .type = WIRE_RECORD_TIMERS }, 0);
        record->cursor = record->start;
        return r;
}

/* An optional report is left out if nothing has changed, or no room comes. Returns 1 if it went. */
static int report(struct jitdump *handle, bool optional, struct patience *patience)
{
        struct timing *timing = timing_if_on();
        uint64_t stops;

        if (!timing)
                return 0;

        unsigned n = count_stops(timing, &stops);
        if (stops == 0 || (optional && stops == load_relaxed(&handle->session->stops_reported)))
                return 0;
        if (!handle)
                return -ENOTCONN;

        /* The mapping stays, so its address tells this copy of the library from any other. */
        struct wire_timers table = { .count = n, .entry_size = sizeof(struct wire_timer) };
        struct wire_record header = {
                .size = (uint32_t)(sizeof(header) + sizeof(table) + n * sizeof(struct wire_timer)),
                .type = WIRE_RECORD_TIMERS,
                .address = (uintptr_t)timing->totals,
        };
        struct record record = { .handle = handle, .patience = *patience, .size = header.size };
        double ns_per_cycle = timer_clock_ns_per_cycle(&timing->clock);

        int r = begin_report(&record, optional);
        *patience = record.patience;
        if (r < 0)
                return r;

        header.clock = record.clock;
        header.time = record.now;
        record_put(&record, &header, sizeof(header));
        record_put(&record, &table, sizeof(table));
        for (unsigned i = 0; i < n; i++)
                put_timer(&record, timing, i, ns_per_cycle);
        store_relaxed(&handle->session->stops_reported, stops);
        record_end(&record);
        return 1;
}

PUBLIC int jitdump_timers_report(struct jitdump *handle)
{
        int r = report(handle, false, &(struct patience){ .duration = handle ? handle->wait : 0 });

        return r < 0 ? r : 0;
}

void timers_report_news(struct jitdump *handle, struct patience *patience)
{
        report(handle, true, patience);
}

void timers_report_if_due(struct jitdump *handle)
{
        struct session *session = handle->session;

        if (!timing_if_on() || !atomic_load(&session->welcomed))
                return;

        unsigned doublings = load_relaxed(&session->report_doublings);
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE), due = load_relaxed(&session->next_report);
        uint64_t next = now + ((uint64_t)NS_PER_S << doublings);

        /* Never waiting: a later poll sends what finds no room. */
        if (now >= due && atomic_compare_exchange_strong(&session->next_report, &due, next) &&
            report(handle, true, &(struct patience){ 0 }) > 0 && doublings < REPORT_DOUBLINGS_MAX)
                store_relaxed(&session->report_doublings, doublings + 1);
}
