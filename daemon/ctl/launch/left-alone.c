/* SPDX-License-Identifier: MIT */
#include "ctl/launch/left-alone.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "base/proc.h"
#include "ctl/process/tree.h"
#include "ctl/runtimes/recognize.h"

/* Most are left alone as they start, so the looks soon become rare. */
#define FIRST_INTERVAL_MS 50
#define LAST_INTERVAL_MS 12800

static bool is_left_alone(pid_t pid)
{
        struct recognition recognition;
        struct proc_status status;

        /* Reading the maps of a process holds up its own mmap(). */
        return proc_read_status(pid, &status) == 0 && status.has_seccomp &&
               recognize_process(pid, &recognition) == 0 && recognition.locked_in;
}

/* Returns 0 if there is none. */
static pid_t find_in_tree(pid_t root)
{
        CLEANUP(tree_deinit) struct tree tree = { 0 };

        tree_add(&tree, root);
        tree_add_descendants(&tree);
        for (size_t i = 0; i < tree.n_pids; i++)
                if (is_left_alone(tree.pids[i]))
                        return tree.pids[i];
        return 0;
}

void left_alone_watch(struct child *command)
{
        for (int interval = FIRST_INTERVAL_MS; !child_ends_soon(command, interval);) {
                pid_t pid = find_in_tree(command->pid);

                if (pid != 0) {
                        log_warning("process %d is left alone: " SECCOMP_OBSTACLE, pid);
                        return;
                }
                if (interval < LAST_INTERVAL_MS)
                        interval *= 2;
        }
}
