/* SPDX-License-Identifier: MIT */
/* What a sidecar says about a process, besides the facts of its code. */
#pragma once

#include "store/sidecar.h"

struct metadata {
        uint32_t machine;           /* as in ELF */
        enum clock_kind dump_clock; /* none without a dump */
        uint64_t dump_size;         /* as far as it is committed */
        struct clock_map clocks;
        struct clock_map perf_clock; /* the fewer anchors that have that clock */

        char parent[CAPTURE_ID_SIZE]; /* the capture whose code this one inherited, or "" */
        uint64_t fork_time;
        bool copied; /* the capture has its inherited code itself */

        uint64_t end; /* TIME_NEVER if none is recorded */
        enum end_reason end_reason;
        bool tracked; /* BPF watched it, so its regions mean something */
        struct losses losses;

        /* Before this, the entries give just the code that the children of these forks have. */
        uint64_t since;
        struct bytes forks;
};

/* Passes over entries that say nothing of this. Fails with -EBADMSG or -ENOMEM. */
int metadata_read(struct metadata *meta, const struct sidecar_entry *entry);
void metadata_deinit(struct metadata *meta);

/* Whether the entries tell all about this instant. */
bool metadata_covers(const struct metadata *meta, uint64_t time);
