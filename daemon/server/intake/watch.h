/* SPDX-License-Identifier: MIT */
/* The tracker as a source of facts: the beginnings, unmaps, regions and ends of captures. */
#pragma once

#include "server/capture/capture.h"

struct tracker_observer watch_observer(struct captures *captures);
