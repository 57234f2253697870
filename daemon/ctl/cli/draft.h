/* SPDX-License-Identifier: MIT */
/* An output file that appears whole or not at all, for its owner alone. Failures are logged. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/newfile.h"

/* A zeroed draft is empty. */
struct draft {
        FILE *stream;
        struct new_file file;
};

/* Borrows `path`. */
int draft_init(struct draft *draft, const char *path);

/* Discards what was not committed. */
void draft_deinit(struct draft *draft);

/* Fails if any write to the stream did. */
int draft_commit(struct draft *draft);

/* Whether an output at `path` would take the place of the file `input`. */
bool draft_would_replace(const char *path, const char *input);
