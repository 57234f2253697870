/* SPDX-License-Identifier: MIT */
#include "ctl/exact/subject.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/now.h"
#include "base/paths.h"
#include "ctl/cli/control.h"
#include "store/statedir.h"
#include "symbolize/sources.h"

/* A round reads all live code, so with much of that they are further apart. */
#define ROUND_INTERVAL NS_PER_S
#define ROUND_INTERVAL_MAX (5 * NS_PER_S)
#define ROUND_REST_PER_WORK 30

void subject_free(struct subject *subject)
{
        memory_deinit(&subject->memory);
        feed_deinit(&subject->feed);
        closep(&subject->pidfd);
        free(subject->path);
        free(subject);
}

DEFINE_CLEANUP(struct subject *, subject_free)

int subject_new(pid_t pid, int pidfd, struct anchor since, pthread_mutex_t *lock,
                struct subject **ret_subject)
{
        CLEANUP(subject_freep) struct subject *subject = xcalloc(1, sizeof(*subject));

        *subject = (struct subject){ .lock = lock, .pidfd = -1, .feed = FEED_INIT, .began = since };
        int r = memory_init(&subject->memory, pid, since);
        if (r < 0)
                return r;
        subject->pidfd = fcntl(pidfd, F_DUPFD_CLOEXEC, 0);
        if (subject->pidfd < 0)
                return negative_errno();
        *ret_subject = STEAL(subject);
        return 0;
}

int subject_connect(struct subject *subject, enum clock_kind dump_clock, struct error *error)
{
        CLEANUP(freep) char *path = NULL;
        uint64_t image;

        int r = feed_connect(&subject->feed, subject->pidfd, dump_clock, error);
        /* The daemon has taken the process as it is now. */
        if (!memory_is_current(&subject->memory))
                return error_set(error, -ESRCH, "%m");
        if (r < 0)
                return r;

        r = statedir_find(paths_state_dir(), subject->feed.capture, &path)
                    ?: statedir_read_head(path, &subject->identity, &image);
        if (r < 0)
                return error_set(error, r, "cannot read its capture in %s: %m", paths_state_dir());
        subject->feed.clock = subject->identity.timeline;
        subject->path = STEAL(path);
        subject->due = now_ns(CLOCK_MONOTONIC) + ROUND_INTERVAL;
        return 0;
}

/* The earliest time that the round needs history for, or TIME_NEVER if all can wait. */
static uint64_t find_since(const struct subject *subject, const struct round *round, bool last)
{
        uint64_t since = TIME_NEVER;
        bool due = last;

        pthread_mutex_lock(subject->lock);
        for (const struct page *page = memory_next_page(&subject->memory, 0); page;
             page = memory_next_page(&subject->memory, page->address + PAGE_BYTES)) {
                due = due || compare_is_due(page, round);
                since = min_u64(since, compare_since(page, round));
        }
        pthread_mutex_unlock(subject->lock);
        return due ? since : TIME_NEVER;
}

static int compare_pages(struct subject *subject, const struct round *round, struct error *error)
{
        int r = 0;

        for (uint64_t address = 0; r == 0 && address != UINT64_MAX;) {
                pthread_mutex_lock(subject->lock);
                struct page *page = memory_next_page(&subject->memory, address);
                address = page ? page->address + PAGE_BYTES : UINT64_MAX;
                if (page) {
                        compare_page(page, round);
                        memory_release(&subject->memory, page, round->timeline);
                }
                pthread_mutex_unlock(subject->lock);
                r = feed_send(&subject->feed, error);
        }
        return r;
}

static int take_round(struct subject *subject, struct round round, bool last, struct error *error)
{
        CLEANUP(claim_index_deinit) struct claim_index index = { 0 };
        CLEANUP(history_freep) struct history *history = NULL;
        struct history_scope scope = HISTORY_SINCE(find_since(subject, &round, last));

        if (scope.since == TIME_NEVER)
                return 0;

        /* The capture has no end as long as we are connected. */
        scope.so_far = true;
        int r = history_open_part(subject->path, scope, &history);
        if (r != 0)
                return error_set(error, r, "cannot read %s: %s", subject->path,
                                 history_strerror(r));
        claim_index_init(&index, history, scope.since);
        round.index = &index;
        round.floor = max_u64(round.floor, history->meta.since);
        round.oldest = scope.since;
        return compare_pages(subject, &round, error);
}

/* Without all that the runtime has reported, its functions would be taken for stubs. */
static int await_reports(struct error *error)
{
        CLEANUP(json_object_putp) json_object *status = NULL;

        int r = control_request("status", &status);
        if (r < 0)
                return error_set(error, -ECONNRESET, "the daemon does not answer");
        return !control_is_behind(status);
}

int subject_report(struct subject *subject, bool last, struct error *error)
{
        enum clock_kind timeline = subject->identity.timeline;
        uint64_t work = now_ns(CLOCK_THREAD_CPUTIME_ID);
        struct anchor now = memory_now();
        struct round round = {
                .timeline = timeline,
                .lateness = timeline == CLOCK_KIND_COUNTER
                                    ? subject->identity.counter_hz * (LATENESS_MAX / NS_PER_S)
                                    : LATENESS_MAX,
                .floor = subject->identity.begin,
                .handle = feed_add,
                .userdata = &subject->feed,
        };

        pthread_mutex_lock(subject->lock);
        uint64_t covered = anchor_get(&subject->memory.covered, timeline);
        pthread_mutex_unlock(subject->lock);
        /* Only the next sweep confirms that what one has read was still code. */
        round.horizon =
                last ? anchor_get(&now, timeline)
                     : min_u64(excess_u64(anchor_get(&now, timeline), round.lateness), covered);

        int r = await_reports(error);
        for (int i = 0; last && r == 0 && i < 2; i++)
                r = await_reports(error);
        if (r == 0 && last)
                return error_set(error, -ETIMEDOUT, "the daemon is too far behind");
        if (r <= 0)
                return r;

        r = take_round(subject, round, last, error);
        uint64_t since =
                max_u64(subject->watched ?: anchor_get(&subject->began, timeline), round.floor);
        if (r == 0 && min_u64(covered, round.horizon) > since) {
                subject->watched = min_u64(covered, round.horizon);
                feed_add_watched(&subject->feed, since, subject->watched);
        }

        work = now_ns(CLOCK_THREAD_CPUTIME_ID) - work;
        subject->due =
                now_ns(CLOCK_MONOTONIC) +
                min_u64(max_u64(work * ROUND_REST_PER_WORK, ROUND_INTERVAL), ROUND_INTERVAL_MAX);
        return r ?: feed_flush(&subject->feed, error);
}
