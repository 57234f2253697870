/* SPDX-License-Identifier: MIT */
/* What a recording tells of the files that were mapped, so that later ones are not taken for them.
 */
#pragma once

#include "perfdata/buildids.h"
#include "symbolize/process.h"

struct origins {
        const struct header *header;
        struct build_id_index build_ids;
        bool same_host, same_release; /* as ours; a recording that does not say is taken to be */

        /* On the wall clock, no earlier than the recording's last record. */
        uint64_t end;
};

/* Borrows the header, which must be whole. */
void origins_init(struct origins *origins, const struct header *header);
void origins_deinit(struct origins *origins);

/* When a file was written, on the wall clock; 0 if its dates say nothing. */
uint64_t time_written(const struct stat *status);

/* On the wall clock, or a later time. */
uint64_t origins_time_mapped(const struct origins *origins, const struct mapping *mapping);

/* "" if the recording has none that can be believed. */
struct build_id origins_build_id(const struct origins *origins, const struct mapping *mapping);
