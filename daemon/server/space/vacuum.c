/* SPDX-License-Identifier: MIT */
#include "server/space/vacuum.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/now.h"
#include "store/statedir.h"

#define SCAN_INTERVAL (3600 * NS_PER_S)

/* However often users ask, scans take a fifth of the time at most. */
#define SCAN_PAUSE_MIN (100 * NS_PER_MS)
#define SCAN_PAUSE_FACTOR 4

#define TIMER_ACCURACY_US 1000

static void proceed(struct vacuum *vacuum);

static void start_job(struct vacuum *vacuum, void (*run)(struct job *), void (*done)(struct job *))
{
        vacuum->busy = true;
        vacuum->error = 0;
        vacuum->job = (struct job){ .run = run, .done = done };
        jobs_start(vacuum->loop->jobs, &vacuum->job);
}

static void run_removal(struct job *job)
{
        struct vacuum *vacuum = (struct vacuum *)job;
        struct item *item;

        TAILQ_FOREACH(item, &vacuum->removing, total_link) {
                int r = statedir_remove(item->path);
                if (r < 0) {
                        vacuum->error = r;
                        free(STEAL(item->path));
                }
        }
}

static void on_removed(struct job *job)
{
        struct vacuum *vacuum = (struct vacuum *)job;
        struct item *item, *next;

        if (vacuum->error < 0)
                loop_warn(vacuum->loop, "cannot remove captures from %s: %s", vacuum->path,
                          strerror(-vacuum->error));

        uint64_t before = vacuum->removed.captures, freed = 0;
        TAILQ_FOREACH_SAFE(item, &vacuum->removing, total_link, next) {
                vacuum->bytes_due -= item->status.bytes;
                freed += item->status.bytes;
                /* One that could not be removed has no path, and is found by the next scan. */
                if (item->path && item->status.end != ITEM_END_REMOVED) {
                        vacuum->removed.captures++;
                        vacuum->removed.bytes += item->status.bytes;
                }
                ledger_drop(vacuum->ledger, item);
        }
        TAILQ_INIT(&vacuum->removing);
        if (vacuum->removed.captures > before && log_limit_allows(&vacuum->log_limit))
                log_info("captures removed to keep within the limits: %" PRIu64,
                         vacuum->removed.captures - before);
        vacuum->done(vacuum, freed, false);
        vacuum->busy = false;
        proceed(vacuum);
}

static void run_scan(struct job *job)
{
        struct vacuum *vacuum = (struct vacuum *)job;

        statedir_sweep(vacuum->path);
        vacuum->error = scan_init(&vacuum->scan, vacuum->path);
}

static void enter_found(struct vacuum *vacuum, struct scan_entry *found)
{
        struct ledger *ledger = vacuum->ledger;
        struct item *item = ledger_get(ledger, found->id);

        if (!item || item->scan == vacuum->scans_begun || item->status.state == ITEM_EVICTED)
                return;

        item->scan = vacuum->scans_begun;
        if (item->status.state == ITEM_OPEN) {
                found->status = item->status;
                found->status.bytes += found->extra - item->extra;
        } else {
                free(item->path);
                item->path = STEAL(found->path);
                item->fork_time = found->fork_time;
                ledger_set_parent(ledger, item, found->parent);
        }
        item->extra = found->extra;
        item->jitted = found->jitted;
        ledger_update(ledger, item, found->status);
        if (found->status.state == ITEM_EVICTED)
                vacuum_evict(vacuum, item);
}

static void drop_vanished(struct vacuum *vacuum)
{
        struct item *item, *next;

        TAILQ_FOREACH_SAFE(item, &vacuum->ledger->items, link, next) {
                enum item_state state = item->status.state;

                if (state == ITEM_ABSENT || (state != ITEM_OPEN && state != ITEM_EVICTED &&
                                             item->scan != vacuum->scans_begun))
                        ledger_drop(vacuum->ledger, item);
        }
}

static void on_scanned(struct job *job)
{
        struct vacuum *vacuum = (struct vacuum *)job;

        if (vacuum->error < 0) {
                log_warning("cannot measure the captures in %s: %s", vacuum->path,
                            strerror(-vacuum->error));
        } else {
                for (size_t i = 0; i < vacuum->scan.n_entries; i++)
                        enter_found(vacuum, &vacuum->scan.entries[i]);
                drop_vanished(vacuum);
                vacuum->done(vacuum, 0, true);
        }
        scan_deinit(&vacuum->scan);
        vacuum->scan_ended = now_ns(CLOCK_MONOTONIC);
        vacuum->busy = vacuum->scanning = false;
        proceed(vacuum);
}

static void answer_requests(struct vacuum *vacuum)
{
        for (struct vacuum_request *request = LIST_FIRST(&vacuum->requests), *next; request;
             request = next) {
                struct vacuum_request copy = *request;

                next = LIST_NEXT(request, link);
                if (request->scan > vacuum->scans_begun)
                        continue;
                vacuum_cancel(request);
                copy.done(copy.userdata,
                          (struct removals){ vacuum->removed.captures - copy.before.captures,
                                             vacuum->removed.bytes - copy.before.bytes });
        }
}

static uint64_t next_scan_time(const struct vacuum *vacuum)
{
        uint64_t duration = vacuum->scan_ended - vacuum->scan_began;

        if (vacuum->scans_begun == 0)
                return 0;
        if (LIST_EMPTY(&vacuum->requests))
                return vacuum->scan_ended + SCAN_INTERVAL;
        return vacuum->scan_ended + max_u64(SCAN_PAUSE_MIN, SCAN_PAUSE_FACTOR * duration);
}

static void wake_at(struct vacuum *vacuum, uint64_t time)
{
        sd_event_source_set_time(vacuum->timer, time / NS_PER_US + 1);
        sd_event_source_set_enabled(vacuum->timer, SD_EVENT_ONESHOT);
}

static void proceed(struct vacuum *vacuum)
{
        uint64_t now = now_ns(CLOCK_MONOTONIC);

        if (vacuum->busy)
                return;
        /* An answer may evict more. */
        if (TAILQ_EMPTY(&vacuum->evicted))
                answer_requests(vacuum);
        if (!TAILQ_EMPTY(&vacuum->evicted)) {
                TAILQ_CONCAT(&vacuum->removing, &vacuum->evicted, total_link);
                start_job(vacuum, run_removal, on_removed);
                return;
        }

        if (vacuum->loop->stopping || now < next_scan_time(vacuum)) {
                wake_at(vacuum, next_scan_time(vacuum));
                return;
        }
        vacuum->scans_begun++;
        vacuum->scanning = true;
        vacuum->scan_began = now;
        start_job(vacuum, run_scan, on_scanned);
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
        proceed(userdata);
        return 0;
}

int vacuum_start(struct vacuum *vacuum)
{
        TAILQ_INIT(&vacuum->evicted);
        TAILQ_INIT(&vacuum->removing);
        return sd_event_add_time(vacuum->loop->event, &vacuum->timer, CLOCK_MONOTONIC, 0,
                                 TIMER_ACCURACY_US, on_timer, vacuum);
}

void vacuum_deinit(struct vacuum *vacuum)
{
        sd_event_source_disable_unref(vacuum->timer);
}

void vacuum_evict(struct vacuum *vacuum, struct item *item)
{
        struct item_status status = item->status;

        status.state = ITEM_EVICTED;
        ledger_set_parent(vacuum->ledger, item, "");
        ledger_update(vacuum->ledger, item, status);
        vacuum->bytes_due += item->status.bytes;
        TAILQ_INSERT_TAIL(&vacuum->evicted, item, total_link);
        wake_at(vacuum, 0);
}

int vacuum_mark_removed(struct vacuum *vacuum, struct item *item)
{
        struct item_status status = item->status;

        status.end = ITEM_END_REMOVED;
        return statedir_mark_removed(item->path) ?: ledger_update(vacuum->ledger, item, status);
}

void vacuum_forget(struct vacuum *vacuum, struct item *item)
{
        if (!vacuum->scanning) {
                ledger_drop(vacuum->ledger, item);
                return;
        }
        /* The scan may have seen it, and must not bring it back. */
        ledger_set_parent(vacuum->ledger, item, "");
        ledger_update(vacuum->ledger, item, (struct item_status){ .state = ITEM_ABSENT });
        item->scan = vacuum->scans_begun;
}

void vacuum_request(struct vacuum *vacuum, struct vacuum_request *request, bool scan,
                    void (*done)(void *userdata, struct removals removed), void *userdata)
{
        *request = (struct vacuum_request){
                .done = done,
                .userdata = userdata,
                .scan = vacuum->scans_begun + scan,
                .before = vacuum->removed,
        };
        LIST_INSERT_HEAD(&vacuum->requests, request, link);
        wake_at(vacuum, 0);
}

void vacuum_cancel(struct vacuum_request *request)
{
        if (STEAL(request->done))
                LIST_REMOVE(request, link);
}
