/* SPDX-License-Identifier: MIT */
#include "server/capture/credentials.h"

#include "base/now.h"
#include "server/capture/deferred.h"
#include "server/capture/inherit.h"
#include "server/capture/marker.h"
#include "server/capture/sharing.h"
#include "server/capture/stream.h"
#include "server/capture/survey.h"

/* Lists order captures by the wall clock, which each of them reads with an error of its own. */
#define LEAST_LIFE (250 * NS_PER_US)

/* What is unread may be from after the change, so the successor begins before all of it. */
static uint64_t change_time(struct capture *capture)
{
        uint64_t time = capture_now(capture), now = now_ns(CLOCK_MONOTONIC);
        struct stream *stream;

        /* A worker may have run its siblings' code since, without a record of its own. */
        if (capture->sharing.n_active > 0)
                time = min_u64(time,
                               capture->identity.begin +
                                       timekeeper_duration(capture_timekeeper(capture), LEAST_LIFE,
                                                           capture->identity.timeline));
        TAILQ_FOREACH(stream, &capture->streams, link) {
                if (!stream_has_memfd(stream))
                        continue;
                stream->source->ops->begin(stream, now);
                time = min_u64(time, stream->source->ops->peek(stream, now) ?: time);
        }
        while (backlog_next_time(&capture->schedule.backlog) < time)
                capture_store_deferred(capture, true);
        return max_u64(time, capture->journal.latest + 1);
}

static int create_successor(struct capture *capture, struct process *process, bool private,
                            uint64_t time, struct capture **ret_successor)
{
        struct timekeeper *keeper = capture_timekeeper(capture);
        enum clock_kind timeline = capture->identity.timeline, clock = capture->journal.dump_clock;
        struct capture *successor;

        int r = capture_create(capture->captures, process, private, timeline, time, &successor);
        if (r < 0)
                return r;

        capture_set_image(successor, capture->image.token);
        if (capture_has_dump(capture) || capture_has_parent(capture))
                inherit_refer(successor, capture->identity.id, time - 1);
        regions_copy(&successor->regions, &capture->regions);
        sharing_inherit(successor, capture, false);
        survey_request(successor);
        capture_hold(successor);

        if (capture_has_dump(capture)) {
                r = journal_create_dump(&successor->journal, &successor->identity, clock);
                if (r < 0)
                        return r;
                inherit_start(successor, timekeeper_convert(keeper, time, timeline, clock));
        }
        *ret_successor = successor;
        return 0;
}

static void hand_over(struct capture *capture, struct process *process, bool private)
{
        uint64_t time = change_time(capture);
        struct capture *successor = NULL;
        struct stream *stream, *next;

        capture_commit(capture);
        capture_end(capture, END_CREDENTIALS, time);
        create_successor(capture, process, private, time, &successor);

        TAILQ_FOREACH_SAFE(stream, &capture->streams, link, next) {
                /* The socket speaks for the old credentials, and may be in other hands. */
                if (stream->connection)
                        stream->connection->dismiss(stream->connection, -EAGAIN,
                                                    "credentials changed; connect again");
                if (successor)
                        stream_move(stream, successor);
                else
                        stream_close(stream);
        }
        if (!successor)
                return;

        while (capture->schedule.backlog.n_items > 0) {
                struct backlog_item item = backlog_take(&capture->schedule.backlog);

                item.fact.time = max_u64(item.fact.time, time);
                capture_defer_item(successor, item);
        }
        capture_commit(successor);
}

static bool inspect_again(const struct capture *capture, struct process *process)
{
        return process_init(process, capture->process.pid) == 0 &&
               process->start_ticks == capture->process.start_ticks;
}

/* One of root's could go on to tell the former user what the new program has in its memory. */
static void dismiss_observers(struct capture *capture)
{
        struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->observer && stream->connection &&
                    process_changed_credentials(&capture->process))
                        stream->connection->dismiss(stream->connection, -EAGAIN,
                                                    "credentials changed; connect again");
}

static void follow_change(struct capture *capture)
{
        CLEANUP(process_deinit) struct process process = { .pidfd = -1 };
        const struct identity *identity = &capture->identity;

        if (capture_has_ended(capture) || !process_changed_credentials(&capture->process) ||
            !inspect_again(capture, &process))
                return;

        /*
         * An ordinary user's process becomes root's only by running a setuid program. What is
         * unread is then still the old program's, and its ring must not reach the new one's
         * capture.
         */
        bool rose = process.credentials.uid == 0 && identity->uid != 0 && !identity->private;
        if (rose || marker_is_gone(capture))
                capture_end(capture, END_EXEC, capture_now(capture));
        else
                hand_over(capture, &process, false);
}

void credentials_check(struct capture *capture)
{
        follow_change(capture);
        if (capture_has_ended(capture))
                dismiss_observers(capture);
}

void credentials_make_private(struct capture *capture)
{
        CLEANUP(process_deinit) struct process process = { .pidfd = -1 };

        if (!capture->identity.private && inspect_again(capture, &process))
                hand_over(capture, &process, true);
}
