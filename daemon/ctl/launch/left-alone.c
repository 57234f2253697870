/* SPDX-License-Identifier: MIT */
#include "ctl/launch/left-alone.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "base/now.h"
#include "base/proc.h"
#include "ctl/process/tree.h"
#include "ctl/runtimes/recognize.h"

/* Most are left alone as they start, so the looks soon become rare. */
#define FIRST_INTERVAL_MS 50
#define LAST_INTERVAL_MS 12800
#define REST_PER_COST 1000 /* and rarer still in a large tree */

static bool is_left_alone(pid_t pid)
{
        struct recognition recognition;
        struct proc_status status;

        /* Reading the maps of a process holds up its own mmap(). */
        return proc_read_status(pid, &status) == 0 && status.has_seccomp &&
               recognize_process(pid, &recognition) == 0 && recognition.locked_in;
}

/* Returns whether it has. */
static bool tell_of_seccomp(const struct tree *tree)
{
        for (size_t i = 0; i < tree->n_pids; i++) {
                if (is_left_alone(tree->pids[i])) {
                        log_warning("process %d is left alone: " SECCOMP_OBSTACLE, tree->pids[i]);
                        return true;
                }
        }
        return false;
}

void left_alone_watch(struct child *command, struct silence *silence)
{
        bool told_of_seccomp = false, confirms = false;
        int interval = FIRST_INTERVAL_MS;

        while (!child_ends_soon(command, confirms ? SILENCE_CONFIRM_MS : interval)) {
                CLEANUP(tree_deinit) struct tree tree = { 0 };
                uint64_t start = now_ns(CLOCK_THREAD_CPUTIME_ID);

                tree_add(&tree, command->pid);
                tree_add_descendants(&tree);
                told_of_seccomp = told_of_seccomp || tell_of_seccomp(&tree);
                confirms = silence_look(silence, &tree) && !confirms;

                uint64_t cost = now_ns(CLOCK_THREAD_CPUTIME_ID) - start;
                if (!confirms && (interval < LAST_INTERVAL_MS ||
                                  (uint64_t)interval * NS_PER_MS < cost * REST_PER_COST))
                        interval *= 2;
        }
}
