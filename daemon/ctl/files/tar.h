/* SPDX-License-Identifier: MIT */
/* Writes a tar file whose members lie in one directory and have no owner. Failures are logged. */
#pragma once

#include "base/bytes.h"
#include "base/newfile.h"

/* A zeroed one is empty. */
struct tar {
        struct new_file file;
        struct archive *archive;
        char *top; /* the file's name up to its first dot */
};

int tar_init(struct tar *tar, const char *path);
void tar_deinit(struct tar *tar);

/* Members are read-only. A name is `folder`, a slash, and `name`; `folder` may be "". */
int tar_add(struct tar *tar, const char *folder, const char *name, struct bytes content);

/* A hard link, with a whole name, to an earlier member. */
int tar_link(struct tar *tar, const char *link, const char *folder, const char *name);

/* Only now does the file appear. */
int tar_commit(struct tar *tar);
