/* SPDX-License-Identifier: MIT */
#include "server/intake/turn.h"

#include "base/now.h"
#include "server/capture/credentials.h"
#include "server/capture/deferred.h"
#include "server/capture/inherit.h"
#include "server/capture/marker.h"
#include "server/capture/pool.h"
#include "server/capture/sharing.h"
#include "server/capture/survey.h"
#include "server/capture/upkeep.h"
#include "server/intake/clients.h"

/* A turn takes up no further record after reading so many bytes, or after this long. */
#define TURN_BYTES (256 * KIB)
#define TURN_TIME (5 * NS_PER_MS)

/* How long after its end a capture stays open for its observers. */
#define OBSERVER_WAIT (10 * NS_PER_S)

#define CONFIRM_INTERVAL (600 * NS_PER_S)

static void begin_round(struct capture *capture, struct clients *clients)
{
        struct schedule *schedule = &capture->schedule;
        uint64_t now = now_ns(CLOCK_MONOTONIC);
        struct stream *stream;
        bool has_records = false;

        schedule->horizon = capture_now(capture);
        capture_check_clock(capture);

        /* The tracker lets events gather, but an unmap must not come after later records. */
        if (capture->captures->tracker)
                tracker_drain(capture->captures->tracker);

        /* A stream whose hello waits may have records from before any other's. */
        if (capture_has_ended(capture))
                clients_admit_waiting(clients);
        else
                clients_admit_from(clients, capture->process.pid);
        schedule->round = now;

        /* In this order, no record from after a change of credentials gets into the old capture. */
        TAILQ_FOREACH(stream, &capture->streams, link)
                has_records |= stream->source && stream->source->ops->begin(stream, now);
        if (has_records || (capture->sharing.n_active > 0 && schedule->backlog.n_items > 0))
                credentials_check(capture);
}

static void peek(struct stream *stream, uint64_t now)
{
        stream->next = stream->source ? stream->source->ops->peek(stream, now) : TIME_NEVER;
}

/* Returns 1 once the round is over, 0 if the turn is, and -EAGAIN if it has to wait for a client.
 */
static int merge(struct capture *capture, uint64_t now)
{
        uint64_t horizon =
                capture_is_ending(capture) ? SOURCE_BLOCKED - 1 : capture->schedule.horizon;
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                peek(stream, now);

        for (uint64_t bytes_read = 0, n_taken = 0;; n_taken++) {
                uint64_t time = backlog_next_time(&capture->schedule.backlog);
                struct stream *earliest = NULL;
                bool blind = false;

                TAILQ_FOREACH(stream, &capture->streams, link) {
                        if (stream->next == SOURCE_BLOCKED)
                                return -EAGAIN;
                        blind |= stream->stuck;
                        if (stream->next < time)
                                time = (earliest = stream)->next;
                }
                if (writer_pending(&capture->journal.writer) >= capture->journal.quota.turn_bytes &&
                    n_taken > 0)
                        return 0;
                if (time > horizon)
                        return 1;

                /* The bytes bound a record from a memfd, so most need no look at the clock. */
                bool bounded = earliest && stream_has_memfd(earliest) && n_taken % 64 != 0;
                if (bytes_read >= TURN_BYTES ||
                    (!bounded && now_ns(CLOCK_MONOTONIC) - now > TURN_TIME))
                        return 0;

                if (earliest) {
                        bytes_read += earliest->source->ops->take(earliest);
                        peek(earliest, now);
                } else {
                        capture_store_deferred(capture, blind);
                }
        }
}

/* Returns how soon the next turn is wanted. */
static uint64_t rest(struct capture *capture, uint64_t now, enum progress progress)
{
        uint64_t delay = TIME_NEVER;
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->source)
                        delay = min_u64(delay, stream->source->ops->rest(stream, now, progress));
        return delay;
}

/* How much longer the capture stays open, at most. */
static uint64_t time_for_observers(const struct capture *capture)
{
        bool awaited = capture_is_observed(capture);
        const struct stream *stream;

        if (capture->end.reason != END_EXIT && capture->end.reason != END_EXEC)
                return 0;
        TAILQ_FOREACH(stream, &capture->streams, link)
                awaited |= stream->observer && stream_has_news(stream);
        return awaited ? excess_u64(capture->end.noticed + OBSERVER_WAIT, now_ns(CLOCK_MONOTONIC))
                       : 0;
}

static void finish(struct capture *capture)
{
        uint64_t wait = time_for_observers(capture);
        struct stream *stream, *next;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (wait == 0 || !stream->observer)
                        stream_close(stream);
        while (capture->schedule.backlog.n_items > 0)
                capture_store_deferred(capture, false);
        if (capture_record_end(capture) < 0)
                return;
        TAILQ_FOREACH_SAFE(stream, &capture->streams, link, next)
                if (wait == 0 || !stream->observer)
                        stream_free(stream);
        if (wait > 0) {
                capture_schedule(capture, wait);
                return;
        }
        capture_finish(capture);
        survey_cancel(capture);
        pools_leave(capture);
        capture_free(capture);
}

void turn_take(struct capture *capture, void *userdata)
{
        struct schedule *schedule = &capture->schedule;

        survey_tend(capture);
        if (!capture->lineage.inheritance) {
                upkeep_tend(capture);
                if (capture->journal.quota.turn_bytes == 0)
                        return;
        }
        if (!capture->lineage.inheritance && schedule->round == 0)
                begin_round(capture, userdata);
        if (capture->lineage.inheritance) {
                schedule->round = 0;
                capture_schedule(capture, inherit_turn(capture));
                return;
        }

        uint64_t now = now_ns(CLOCK_MONOTONIC);
        int r = merge(capture, now);
        sharing_record(capture);
        capture_commit(capture);
        if (!capture->end.recorded)
                inherit_review(capture);
        if (capture->lineage.inheritance)
                r = 0;
        else
                upkeep_tend(capture);

        /* It may have run code whose record a sibling still has. Its pools then give it a turn. */
        bool drained = r > 0 && capture_is_ending(capture) && !capture->upkeep.task;
        capture->sharing.awaited = drained && !pools_catch_up(capture, capture->end.noticed);

        enum progress progress = r <= 0                                 ? PROGRESS_PARTIAL
                                 : drained && !capture->sharing.awaited ? PROGRESS_LAST
                                                                        : PROGRESS_ROUND;
        capture_schedule(capture, rest(capture, now, progress));
        if (progress != PROGRESS_PARTIAL) {
                schedule->caught_up = max_u64(schedule->caught_up, schedule->round);
                schedule->round = 0;
        }

        if (progress == PROGRESS_LAST)
                finish(capture);
        else if (r == 0 || (r > 0 && capture_has_ended(capture) && !capture->sharing.awaited))
                capture_schedule(capture, 0);
        else if (schedule->backlog.n_items > 0)
                capture_schedule(capture, CAPTURE_DEFERRED_DELAY);
}

void turn_tick(struct capture *capture)
{
        capture_check_clock(capture);
        marker_check_exec(capture);

        /* Its clients then connect again, get a new capture, and are told to resend their code. */
        if (!capture_has_ended(capture) && journal_was_deleted(&capture->journal)) {
                capture_warn(capture, "%s was deleted while its process ran",
                             capture->journal.path);
                capture_end(capture, END_UNSEEN, capture_now(capture));
        }

        if (now_ns(CLOCK_MONOTONIC_COARSE) - capture->journal.committed > CONFIRM_INTERVAL)
                capture_confirm(capture);

        bool was_stopped = quota_is_stopped(&capture->journal.quota);
        if (!capture->lineage.inheritance)
                upkeep_tend(capture);
        quota_review(&capture->journal.quota);
        if (was_stopped && !quota_is_stopped(&capture->journal.quota))
                sharing_refill(capture);
        if (capture_has_work(capture) || was_stopped != quota_is_stopped(&capture->journal.quota))
                capture_schedule(capture, 0);
}
