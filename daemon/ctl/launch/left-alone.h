/* SPDX-License-Identifier: MIT */
/* Tells of a command's process that stays away from the daemon, and so cannot tell of itself. */
#pragma once

#include "ctl/process/child.h"

/* Passes signals on like child_wait(). Returns after its first warning, or at the command's end. */
void left_alone_watch(struct child *command);
