/* SPDX-License-Identifier: MIT */
/* Takes a live capture through one half of a roll; see store/roll.h. */
#pragma once

#include "server/capture/capture.h"

/* As the capture's task. Without a checkpoint it is the second half. Fails as task_new() does. */
int roller_start(struct capture *capture, const struct checkpoint *checkpoint);
