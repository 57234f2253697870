/* SPDX-License-Identifier: MIT */
/*
 * The directory beside the output in which perf writes. It is locked while `record` lives, so one
 * that is not locked holds samples that were left behind. Failures are logged.
 */
#pragma once

struct workspace {
        const char *output;
        char *directory;
        char *recording; /* perf's own file */
        int lock;
};

/* Holds signals. First it tells how to finish each recording that was left beside `output`. */
int workspace_init(struct workspace *workspace, const char *output);
void workspace_deinit(struct workspace *workspace);

void workspace_remove(const struct workspace *workspace);

/*
 * Moves a workspace's recording to OUTPUT.raw, and removes the rest. It allocates nothing, and so
 * serves ON_OUT_OF_MEMORY().
 */
void workspace_keep_raw(void *userdata);

/* Like perf, keeps the previous recording as NAME.old. */
int workspace_set_aside(const char *name);
