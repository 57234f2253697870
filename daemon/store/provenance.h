/* SPDX-License-Identifier: MIT */
/* Where a capture came from, as its sidecar says. */
#pragma once

#include "store/sidecar.h"

struct provenance {
        /* Safe text, or NULL where unknown. Several engines in one process are joined by commas. */
        char *runtime;
        char *command;
        char *cgroup;
        char *host;
        char *socket; /* of the daemon that wrote it */

        enum import_kind imported;
        uint64_t import_date; /* in nanoseconds since 1970 */
        char *source;         /* the file that was imported, or NULL */
};

/* Passes over entries that say nothing of this. */
int provenance_read(struct provenance *provenance, const struct sidecar_entry *entry);
void provenance_deinit(struct provenance *provenance);
