/* SPDX-License-Identifier: MIT */
/* What is in a state directory, as the ledger needs it. It may take long, and never logs. */
#pragma once

#include "server/space/ledger.h"

struct scan_entry {
        char id[CAPTURE_ID_SIZE];
        char parent[CAPTURE_ID_SIZE]; /* the one that it still needs, or "" */
        uint64_t fork_time;
        char *path;
        struct item_status status; /* evicted: its creation was never completed */
        uint64_t extra;
        uint64_t jitted;
};

/* A zeroed one is empty. */
struct scan {
        struct scan_entry *entries; /* oldest first */
        size_t n_entries;
};

int scan_init(struct scan *scan, const char *state_dir);
void scan_deinit(struct scan *scan);
