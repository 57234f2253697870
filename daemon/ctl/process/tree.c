/* SPDX-License-Identifier: MIT */
#include "ctl/process/tree.h"

#include <dirent.h>
#include <glob.h>

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/process/target.h"

void tree_deinit(struct tree *tree)
{
        free(tree->pids);
        rangemap_deinit(&tree->set);
        *tree = (struct tree){ 0 };
}

bool tree_has(const struct tree *tree, pid_t pid)
{
        return rangemap_at(&tree->set, (uint64_t)pid) != NULL;
}

void tree_add(struct tree *tree, pid_t pid)
{
        if (tree_has(tree, pid))
                return;
        XAPPEND(tree->pids, tree->n_pids, pid);
        xrangemap_cover(&tree->set, (uint64_t)pid, (uint64_t)pid + 1);
}

int tree_add_all(struct tree *tree)
{
        CLEANUP(closedirp) DIR *proc = opendir("/proc");
        pid_t pid;

        if (!proc)
                return negative_errno();
        for (const struct dirent *entry; (entry = readdir(proc));)
                if (target_parse_pid(entry->d_name, &pid))
                        tree_add(tree, pid);
        return 0;
}

static void add_listed(struct tree *tree, const char *path)
{
        CLEANUP(fclosep) FILE *children = fopen(path, "re");
        CLEANUP(freep) char *word = NULL;
        size_t size = 0;
        pid_t pid;

        while (children && getdelim(&word, &size, ' ', children) > 0)
                if (target_parse_pid(word, &pid) && pid != getpid())
                        tree_add(tree, pid);
}

/* A child is listed under the thread that made it. */
static void add_children(struct tree *tree, pid_t pid)
{
        CLEANUP(globfree) glob_t threads = { 0 };

        glob(TEXT_PRINT(64, "/proc/%d/task/*/children", pid), GLOB_NOSORT, NULL, &threads);
        for (size_t i = 0; i < threads.gl_pathc; i++)
                add_listed(tree, threads.gl_pathv[i]);
}

void tree_add_descendants(struct tree *tree)
{
        for (size_t i = 0; i < tree->n_pids; i++)
                if (tree->pids[i] != getpid())
                        add_children(tree, tree->pids[i]);
}
