/* SPDX-License-Identifier: MIT */
#include "ctl/profile/pool.h"

#include "base/alloc.h"
#include "base/perfevent.h"
#include "base/proc.h"
#include "base/text.h"

void pool_init(struct pool *pool, const pid_t *named, size_t n_named, bool descends)
{
        *pool = (struct pool){ .descends = descends };
        for (size_t i = 0; i < n_named; i++)
                tree_add(&pool->members, named[i]);
        pool->n_named = pool->members.n_pids;
        pool_add_new(pool);
}

void pool_deinit(struct pool *pool)
{
        tree_deinit(&pool->members);
        tree_deinit(&pool->refused);
}

static bool is_alive(pid_t pid)
{
        uint64_t start;

        return proc_read_start_ticks(pid, &start) == 0;
}

bool pool_drop_ended(struct pool *pool)
{
        CLEANUP(tree_deinit) struct tree before = pool->members;

        pool->members = (struct tree){ 0 };
        for (size_t i = 0; i < before.n_pids; i++)
                if (i < pool->n_named || is_alive(before.pids[i]))
                        tree_add(&pool->members, before.pids[i]);
        return pool->members.n_pids < before.n_pids;
}

/* One such process would make perf give up on all. */
static bool is_refused(pid_t pid)
{
        CLEANUP(closep)
        int fd = perf_event_open_dummy_for(
                pid, (struct perf_event_attr){ .disabled = 1, .exclude_kernel = 1 });

        return fd == -EACCES || fd == -EPERM;
}

size_t pool_add_new(struct pool *pool)
{
        CLEANUP(tree_deinit) struct tree now = { 0 };
        size_t n_before = pool->members.n_pids;

        for (size_t i = 0; pool->descends && i < pool->n_named; i++)
                tree_add(&now, pool->members.pids[i]);
        tree_add_descendants(&now);

        for (size_t i = 0; i < now.n_pids; i++)
                if (!tree_has(&pool->members, now.pids[i]) && is_alive(now.pids[i]))
                        tree_add(is_refused(now.pids[i]) ? &pool->refused : &pool->members,
                                 now.pids[i]);
        return pool->members.n_pids - n_before;
}

char *pool_format(const struct pool *pool)
{
        struct buffer text = { 0 };

        for (size_t i = 0; i < pool->members.n_pids; i++) {
                const char *word = TEXT_PRINT(16, "%s%d", i > 0 ? "," : "", pool->members.pids[i]);

                buffer_append(&text, word, strlen(word));
        }
        buffer_append(&text, "", 1);
        exit_unless_allocated(!text.failed);
        return (char *)text.data;
}

void pool_log(const struct pool *pool, size_t n_late)
{
        size_t n = pool->members.n_pids - pool->n_named - n_late, n_refused = pool->refused.n_pids;

        if (n > 0)
                log_info("including %zu descendant%s; --no-descendants leaves %s out", n,
                         n == 1 ? "" : "s", n == 1 ? "it" : "them");
        if (n_late > 0)
                log_info("%zu descendant%s began while perf was starting, and may be left out",
                         n_late, n_late == 1 ? "" : "s");
        if (n_refused > 0)
                log_warning("leaving out %zu descendant%s that you may not record (%s %d)%s",
                            n_refused, n_refused == 1 ? "" : "s",
                            n_refused == 1 ? "process" : "the first is", pool->refused.pids[0],
                            geteuid() == 0 ? "" : "; run as root");
}
