/* SPDX-License-Identifier: MIT */
/* Turns what the tracker sees into the beginnings, regions and ends of captures. */
#pragma once

#include "server/capture.h"

/* Says once why there is no tracker, if so; the daemon works without. */
void watch_start(struct server *server);

/* Has the tracker watch the capture's process. */
void watch_hold(struct capture *capture);
