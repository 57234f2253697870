/* SPDX-License-Identifier: MIT */
/* The mappings to add to a recording, and those to leave out. */
#pragma once

#include "inject/code.h"
#include "inject/heads.h"
#include "inject/loaded.h"

struct plan {
        struct changes changes; /* of the process at hand */
        struct changes additions;
        size_t n_written;
        struct loaded libraries;
        struct rangemap contained; /* the pids of those that may have mounts of their own */
        uint64_t earliest;         /* no addition is written with a time before this */
        struct rangemap omissions; /* the numbers of events */
};

/* The arrays are as for code_place(). */
void plan_init(struct plan *plan, const struct recording_info *info,
               const struct processes *processes, const struct hits *hits, const struct code *code,
               const struct stacks *stacks);
void plan_deinit(struct plan *plan);
