/* SPDX-License-Identifier: MIT */
/* Tells of a command's processes that stay away from the daemon, and so cannot tell of themselves.
 */
#pragma once

#include "ctl/launch/silence.h"
#include "ctl/process/child.h"

/* Passes signals on like child_wait(), and returns at the command's end. */
void left_alone_watch(struct child *command, struct silence *silence);
