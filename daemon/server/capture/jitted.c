/* SPDX-License-Identifier: MIT */
#include "server/capture/jitted.h"

#include <fnmatch.h>

#include "server/capture/task.h"
#include "store/statedir.h"

struct removal {
        struct task task;
        DIR *directory;
};

static int work(struct task *task)
{
        DIR *directory = ((struct removal *)task)->directory;

        for (const struct dirent *it; (it = readdir(directory));)
                if (fnmatch(STATEDIR_JITTED, it->d_name, 0) == 0)
                        unlinkat(dirfd(directory), it->d_name, 0);
        return 0;
}

/* The next scan counts any that are left. */
static int advance(struct task *task, int error)
{
        struct capture *capture = task->capture;
        struct item *item = capture->journal.quota.item;

        capture_warn(capture, "removed the jitted-*.so of 'perf inject' from %s, as room is short",
                     capture->journal.path);
        item->extra -= item->jitted;
        item->jitted = 0;
        quota_update(&capture->journal.quota);
        return 0;
}

static void deinit(struct task *task)
{
        closedirp(&((struct removal *)task)->directory);
}

int jitted_start_removal(struct capture *capture)
{
        static const struct task_ops ops = { work, advance, deinit };
        CLEANUP(closedirp) DIR *directory = opendir(capture->journal.path);
        struct task *task;

        if (!directory)
                return negative_errno();

        int r = task_new(capture, &ops, sizeof(struct removal), &task);
        if (r != 0)
                return r;
        ((struct removal *)task)->directory = STEAL(directory);
        task_work(task);
        return 0;
}
