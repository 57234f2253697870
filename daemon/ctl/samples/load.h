/* SPDX-License-Identifier: MIT */
/* Making a profile of any recording, injected or not. */
#pragma once

#include "ctl/samples/profile.h"

/* A zeroed one lets all samples of the recording's first event pass. */
struct profile_filter {
        const char *event;
        uint32_t *pids, *tids;
        size_t n_pids, n_tids;
        uint64_t from, until; /* nanoseconds after the first sample; `until` is 0 for no end */
        bool ignores_natives; /* the caller shows none of their names, so it needs no warning of
                                 them */
};

/*
 * Logs warnings and its failure, and shows progress on a terminal. It fails if no sample passes.
 * The profile needs profile_deinit() even then.
 */
int profile_load(struct profile *profile, const char *path, const struct profile_filter *filter);
