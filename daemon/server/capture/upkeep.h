/* SPDX-License-Identifier: MIT */
/*
 * Keeps a capture's cost in step with its live code: a checkpoint whenever reading the present has
 * become dear, and a roll before a limit is reached. docs/reference/limits.md has the rules.
 */
#pragma once

#include "server/capture/capture.h"

/*
 * Call it between commits. It takes what is under way a step on, starts what is due, and sets how
 * much the quota allows a turn to add. If that is nothing, a turn will be scheduled.
 */
void upkeep_tend(struct capture *capture);

/* For the daemon's end: leaves the dump where profilers look for it. */
void upkeep_stop(struct capture *capture);
