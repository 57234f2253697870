/* SPDX-License-Identifier: MIT */
#include "ctl/maps/followers.h"

#include "adapters/perf-map.h"
#include "base/alloc.h"
#include "base/now.h"
#include "ctl/maps/follower.h"
#include "ctl/process/thread.h"

#define LOOK_INTERVAL (10 * NS_PER_MS)
#define SEARCH_INTERVAL (250 * NS_PER_MS)
#define SEARCH_REST_PER_WORK 50

/* Any user may start more processes that have maps. */
#define HELD_MAX (2048 * MIB)

static void warn(pid_t pid, const struct error *error)
{
        log_warning("the perf map of process %d is not followed: %s", pid, error->message);
}

static void consider(struct followers *followers, pid_t pid)
{
        const struct range *noted = rangemap_at(&followers->pasts, (uint64_t)pid);
        struct map_past past = { noted ? noted->time : 0, noted ? noted->value : 0 };
        struct follower *follower;
        struct error error;

        int r = rangemap_at(&followers->passed, (uint64_t)pid)
                        ? -ENOENT
                        : follower_new(pid, past, &follower, &error);
        if (r == -ENOENT)
                return;
        xrangemap_insert(&followers->passed,
                         &(struct range){ .start = (uint64_t)pid, .end = (uint64_t)pid + 1 });
        if (r == 0) {
                log_info("following the perf map of process %d; its capture lacks " PERF_MAP_LACKS,
                         pid);
                if (follower->skips_line)
                        log_warning("the perf map of process %d is older than its program, so "
                                    "only new lines count",
                                    pid);
                XAPPEND(followers->all, followers->count, follower);
        } else if (r != -EALREADY) {
                warn(pid, &error);
        }
}

static void search(struct followers *followers)
{
        CLEANUP(tree_deinit) struct tree tree = { 0 };

        if (!followers->roots)
                (void)tree_add_all(&tree);
        for (size_t i = 0; followers->roots && i < followers->roots->n_pids; i++)
                tree_add(&tree, followers->roots->pids[i]);
        if (followers->roots && followers->descends)
                tree_add_descendants(&tree);

        for (size_t i = 0; i < tree.n_pids; i++)
                consider(followers, tree.pids[i]);
}

/* One that has merely come to an end may have a new image, or a new map, to follow. */
static void look_at_all(struct followers *followers, bool last)
{
        size_t n_left = 0;
        uint64_t held = 0;

        for (size_t i = 0; i < followers->count; i++) {
                struct follower *follower = followers->all[i];
                pid_t pid = follower->pid;
                struct error error;

                int r = follower_look(follower, &error);
                uint64_t size = follower->ledger.bytes + follower->partial.capacity;
                if (r > 0 && held + size > HELD_MAX)
                        r = error_set(&error, -E2BIG,
                                      "all maps together may have %d MiB with their code",
                                      (int)(HELD_MAX / MIB));
                if (r > 0 && !last) {
                        held += size;
                        followers->all[n_left++] = follower;
                        continue;
                }
                if (r < 0)
                        warn(pid, &error);
                if (follower->past.size > 0)
                        xrangemap_insert(&followers->pasts,
                                         &(struct range){ (uint64_t)pid, (uint64_t)pid + 1,
                                                          .time = follower->past.size,
                                                          .value = follower->past.digest });
                if (follower_finish(follower, &error) < 0)
                        warn(pid, &error);
                if (r == 0)
                        rangemap_remove(&followers->passed, (uint64_t)pid);
        }
        followers->count = n_left;
}

void followers_init(struct followers *followers, const struct tree *roots, bool descends)
{
        *followers = (struct followers){ .wanted = true, .roots = roots, .descends = descends };
        search(followers);
        look_at_all(followers, false);
}

static void *follow(void *userdata)
{
        struct followers *followers = userdata;

        for (uint64_t next_search = 0; !followers->stopping;) {
                if (now_ns(CLOCK_MONOTONIC) >= next_search) {
                        uint64_t work = now_ns(CLOCK_THREAD_CPUTIME_ID);

                        search(followers);
                        work = now_ns(CLOCK_THREAD_CPUTIME_ID) - work;
                        next_search = now_ns(CLOCK_MONOTONIC) +
                                      max_u64(SEARCH_INTERVAL, work * SEARCH_REST_PER_WORK);
                }
                look_at_all(followers, false);

                /* With nothing to look at, this thread is to add little to the profile. */
                uint64_t rest = followers->count > 0 ? LOOK_INTERVAL : 5 * LOOK_INTERVAL;
                nanosleep(&(struct timespec){ .tv_nsec = (long)rest }, NULL);
        }
        return NULL;
}

void followers_start(struct followers *followers)
{
        int r = followers->wanted ? thread_start(&followers->thread, follow, followers) : 0;

        if (r < 0)
                log_warning("cannot start a thread to follow perf maps: %s", strerror(-r));
        followers->running = followers->wanted && r == 0;
}

void followers_deinit(struct followers *followers)
{
        followers->stopping = true;
        if (followers->running)
                pthread_join(followers->thread, NULL);
        look_at_all(followers, true);
        free(followers->all);
        rangemap_deinit(&followers->passed);
        rangemap_deinit(&followers->pasts);
        *followers = (struct followers){ 0 };
}
