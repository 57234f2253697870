/* SPDX-License-Identifier: MIT */
/*
 * A private directory among the target's files, for the length of one attach: a copy of the agent,
 * and the socket of the handover. Failures are logged.
 */
#pragma once

#include "ctl/attach/attach.h"

#define ATTACH_STAGE_PREFIX ".jitdump-"

/* A zeroed one is not there. */
struct attach_stage {
        const struct attach_target *target;
        int parent_fd;
        int fd;
        int listener;
        char name[32];
        char *library;  /* as the target sees it; NULL without a copy */
        char *argument; /* tells the agent where the socket is */
};

/* `agent` is the name of the adapter to copy, or NULL. Holds signals, as child.h describes. */
int attach_stage_init(struct attach_stage *stage, const struct attach_target *target,
                      const char *agent);
void attach_stage_deinit(struct attach_stage *stage);
