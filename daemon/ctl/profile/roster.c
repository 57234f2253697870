/* SPDX-License-Identifier: MIT */
#include "ctl/profile/roster.h"

#include "base/alloc.h"
#include "base/perfevent.h"
#include "base/proc.h"
#include "base/text.h"

void roster_init(struct roster *roster, const pid_t *named, size_t n_named, bool descends)
{
        *roster = (struct roster){ .descends = descends };
        for (size_t i = 0; i < n_named; i++)
                tree_add(&roster->members, named[i]);
        roster->n_named = roster->members.n_pids;
        roster_add_new(roster);
}

static bool is_alive(pid_t pid)
{
        uint64_t start;

        return proc_read_start_ticks(pid, &start) == 0;
}

bool roster_drop_ended(struct roster *roster)
{
        CLEANUP(tree_deinit) struct tree before = roster->members;

        roster->members = (struct tree){ 0 };
        for (size_t i = 0; i < before.n_pids; i++)
                if (i < roster->n_named || is_alive(before.pids[i]))
                        tree_add(&roster->members, before.pids[i]);
        return roster->members.n_pids < before.n_pids;
}

/* One such process would make perf give up on all. */
static bool is_refused(pid_t pid)
{
        CLEANUP(closep)
        int fd = perf_event_open_dummy_for(
                pid, (struct perf_event_attr){ .disabled = 1, .exclude_kernel = 1 });

        return fd == -EACCES || fd == -EPERM;
}

size_t roster_add_new(struct roster *roster)
{
        CLEANUP(tree_deinit) struct tree now = { 0 };
        size_t n_before = roster->members.n_pids;

        for (size_t i = 0; roster->descends && i < roster->n_named; i++)
                tree_add(&now, roster->members.pids[i]);
        tree_add_descendants(&now);

        for (size_t i = 0; i < now.n_pids; i++)
                if (!tree_has(&roster->members, now.pids[i]) && is_alive(now.pids[i]))
                        tree_add(is_refused(now.pids[i]) ? &roster->refused : &roster->members,
                                 now.pids[i]);
        return roster->members.n_pids - n_before;
}

char *roster_format(const struct roster *roster)
{
        struct buffer text = { 0 };

        for (size_t i = 0; i < roster->members.n_pids; i++) {
                const char *word =
                        TEXT_PRINT(16, "%s%d", i > 0 ? "," : "", roster->members.pids[i]);

                buffer_append(&text, word, strlen(word));
        }
        buffer_append(&text, "", 1);
        exit_unless_allocated(!text.failed);
        return (char *)text.data;
}

void roster_log(const struct roster *roster, size_t n_late)
{
        size_t n = roster->members.n_pids - roster->n_named - n_late,
               n_refused = roster->refused.n_pids;

        if (n > 0)
                log_info("including %zu descendant%s; --no-descendants leaves %s out", n,
                         n == 1 ? "" : "s", n == 1 ? "it" : "them");
        if (n_late > 0)
                log_info("%zu descendant%s began while perf was starting, and may be left out",
                         n_late, n_late == 1 ? "" : "s");
        if (n_refused > 0)
                log_warning("leaving out %zu descendant%s that you may not record (%s %d)%s",
                            n_refused, n_refused == 1 ? "" : "s",
                            n_refused == 1 ? "process" : "the first is", roster->refused.pids[0],
                            geteuid() == 0 ? "" : "; run as root");
}
