/* SPDX-License-Identifier: MIT */
/* Adds a checkpoint to a capture's sidecar, so that readers of the present can begin there. */
#pragma once

#include "server/capture/capture.h"

/* As the capture's task. Fails as task_new() does. */
int checkpoint_start(struct capture *capture);
