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

/* The data of an errand to one process. */
struct visit {
        pid_t pid;
        struct map_past past;
        struct follower *follower;
        int result;
        struct error error;
};

static void visit_deinit(void *data)
{
        struct visit *visit = data;

        follower_freep(&visit->follower);
}

static void find_map(void *data)
{
        struct visit *visit = data;

        visit->result = follower_new(visit->pid, visit->past, &visit->follower, &visit->error);
}

static void look(void *data)
{
        struct visit *visit = data;

        visit->result = follower_look(visit->follower, &visit->error);
}

static void let_go(void *data)
{
        struct visit *visit = data;

        follower_let_go(visit->follower);
}

/* A visit that is stuck keeps the follower, so nothing is sent of that process. */
static bool pay_visit(struct followers *followers, void (*run)(void *data), struct visit *visit)
{
        if (errands_run(&followers->visits, run, visit))
                return true;
        visit->follower = NULL;
        error_set(&visit->error, -ETIMEDOUT,
                  "it could not be looked into for %d s, and may be hung", ERRAND_PATIENCE_S);
        warn(visit->pid, &visit->error);
        return false;
}

static void pass(struct followers *followers, pid_t pid)
{
        xrangemap_insert(&followers->passed,
                         &(struct range){ .start = (uint64_t)pid, .end = (uint64_t)pid + 1 });
}

static void consider(struct followers *followers, pid_t pid)
{
        const struct range *noted = rangemap_at(&followers->pasts, (uint64_t)pid);
        CLEANUP(visit_deinit)
        struct visit visit = { pid, .past = { noted ? noted->time : 0, noted ? noted->value : 0 } };

        if (rangemap_at(&followers->passed, (uint64_t)pid))
                return;
        if (!pay_visit(followers, find_map, &visit)) {
                pass(followers, pid);
                return;
        }

        int r = visit.result ?: follower_connect(visit.follower, &visit.error);
        if (r == -ENOENT)
                return;
        pass(followers, pid);
        if (r == 0) {
                log_info("following the perf map of process %d; its capture lacks " PERF_MAP_LACKS,
                         pid);
                if (visit.follower->skips_line)
                        log_warning("the perf map of process %d is older than its program, so "
                                    "only new lines count",
                                    pid);
                XAPPEND(followers->all, followers->count, STEAL(visit.follower));
        } else if (r != -EALREADY) {
                warn(pid, &visit.error);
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
static void finish(struct followers *followers, struct visit *visit)
{
        uint64_t pid = (uint64_t)visit->pid;
        struct map_past past = visit->follower->past;

        if (visit->result < 0)
                warn(visit->pid, &visit->error);
        if (!pay_visit(followers, let_go, visit))
                return;
        if (past.size > 0)
                xrangemap_insert(
                        &followers->pasts,
                        &(struct range){ pid, pid + 1, .time = past.size, .value = past.digest });
        if (follower_send(visit->follower, &visit->error) < 0)
                warn(visit->pid, &visit->error);
        if (visit->result == 0)
                rangemap_remove(&followers->passed, pid);
}

static void look_at_all(struct followers *followers, bool last)
{
        size_t n_left = 0;
        uint64_t held = 0;

        for (size_t i = 0; i < followers->count; i++) {
                struct follower *follower = followers->all[i];
                CLEANUP(visit_deinit) struct visit visit = { follower->pid, .follower = follower };

                if (!pay_visit(followers, look, &visit))
                        continue;

                uint64_t size = follower->ledger.bytes + follower->partial.capacity;
                if (visit.result > 0 && held + size > HELD_MAX)
                        visit.result =
                                error_set(&visit.error, -E2BIG,
                                          "all maps together may have %d MiB with their code",
                                          (int)(HELD_MAX / MIB));
                if (visit.result > 0 && !last) {
                        held += size;
                        followers->all[n_left++] = STEAL(visit.follower);
                } else {
                        finish(followers, &visit);
                }
        }
        followers->count = n_left;
}

void followers_init(struct followers *followers, const struct tree *roots, bool descends)
{
        *followers =
                (struct followers){ .wanted = true,
                                    .roots = roots,
                                    .descends = descends,
                                    .visits = { sizeof(struct visit), .discard = visit_deinit } };
        search(followers);
        look_at_all(followers, false);

        /* The caller has yet to fork. */
        errands_stop(&followers->visits);
}

static uint64_t work_so_far(const struct followers *followers)
{
        return now_ns(CLOCK_THREAD_CPUTIME_ID) + errands_work(&followers->visits);
}

static void *follow(void *userdata)
{
        struct followers *followers = userdata;

        for (uint64_t next_search = 0; !followers->stopping;) {
                if (now_ns(CLOCK_MONOTONIC) >= next_search) {
                        uint64_t work = work_so_far(followers);

                        search(followers);
                        work = excess_u64(work_so_far(followers), work);
                        next_search = now_ns(CLOCK_MONOTONIC) +
                                      max_u64(SEARCH_INTERVAL, work * SEARCH_REST_PER_WORK);
                }
                look_at_all(followers, false);

                /* With nothing to look at, this thread is to add little to the profile. */
                sleep_ns(followers->count > 0 ? LOOK_INTERVAL : 5 * LOOK_INTERVAL);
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
        errands_stop(&followers->visits);
        free(followers->all);
        rangemap_deinit(&followers->passed);
        rangemap_deinit(&followers->pasts);
        *followers = (struct followers){ 0 };
}
