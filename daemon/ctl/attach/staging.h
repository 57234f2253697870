/* SPDX-License-Identifier: MIT */
/*
 * A private directory among the target's files, for the length of one attach: a copy of the agent,
 * and the socket of the handover. Failures are logged.
 */
#pragma once

#include "ctl/process/target.h"

#define STAGING_PREFIX ".jitdump-"
#define STAGING_TEMPLATE STAGING_PREFIX "XXXXXX"

/* A zeroed one is not there. */
struct staging {
        const struct target *target;
        int parent_fd;
        int fd;
        int listener;
        char name[sizeof(STAGING_TEMPLATE)];
        const char *parent; /* the path of `parent_fd` */
        char library[96];   /* as the target sees it; empty without a copy */
        char argument[128]; /* tells the agent where the socket is */
};

/* `agent` is the name of the adapter to copy, or NULL. Holds signals, as child.h describes. */
int staging_init(struct staging *staging, const struct target *target, const char *agent,
                 const char *option);
void staging_deinit(struct staging *staging);
