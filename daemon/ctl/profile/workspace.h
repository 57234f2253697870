/* SPDX-License-Identifier: MIT */
/*
 * The directory beside the output in which perf writes. It is locked while `record` lives, so one
 * that is not locked holds samples that were left behind. Failures are logged.
 */
#pragma once

struct workspace {
        char *directory;
        char *recording; /* perf's own file */
        int lock;
};

/* Holds signals. First it tells how to finish each recording that was left beside `output`. */
int workspace_init(struct workspace *workspace, const char *output);
void workspace_deinit(struct workspace *workspace);

void workspace_remove(const struct workspace *workspace);

/* Moves the recording to `path` and removes the rest. If that fails, all stays. Allocates nothing.
 */
int workspace_move_out(const struct workspace *workspace, const char *path);

/* Like perf, keeps the previous recording as NAME.old. */
int workspace_set_aside(const char *name);
