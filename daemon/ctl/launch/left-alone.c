/* SPDX-License-Identifier: MIT */
#include "ctl/launch/left-alone.h"

#include <glob.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/runtimes/recognize.h"

/* Most are left alone as they start, so the looks soon become rare. */
#define FIRST_INTERVAL_MS 50
#define LAST_INTERVAL_MS 12800

static pid_t find_in_tree(pid_t pid);

static pid_t find_among_children(const char *path)
{
        CLEANUP(fclosep) FILE *children = fopen(path, "re");
        CLEANUP(freep) char *word = NULL;
        size_t size = 0;
        pid_t found = 0;

        while (children && !found && getdelim(&word, &size, ' ', children) > 0)
                found = find_in_tree((pid_t)strtol(word, NULL, 10));
        return found;
}

/* Returns 0 if there is none. */
static pid_t find_in_tree(pid_t pid)
{
        struct recognition recognition;
        struct proc_status status;
        glob_t threads = { 0 };
        pid_t found = 0;

        /* Reading the maps of a process holds up its own mmap(). */
        if (proc_read_status(pid, &status) == 0 && status.has_seccomp &&
            recognize_process(pid, &recognition) == 0 && recognition.locked_in)
                return pid;

        glob(TEXT_PRINT(64, "/proc/%d/task/*/children", pid), GLOB_NOSORT, NULL, &threads);
        for (size_t i = 0; i < threads.gl_pathc && !found; i++)
                found = find_among_children(threads.gl_pathv[i]);
        globfree(&threads);
        return found;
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
